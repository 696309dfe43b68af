/* Trains the model that Trace.cpp describes: train line.ncx */
#include <ncc.h>

#include <stdio.h>
#include <stdlib.h>

static void check(ncc_error *error) {
  if (!error)
    return;
  fprintf(stderr, "train: %s\n", ncc_error_message(error));
  ncc_error_free(error);
  exit(1);
}

int main(int argc, char **argv) {
  ncc_model *model;
  check(ncc_open(argc > 1 ? argv[1] : "line.ncx", 0, &model));

  float x[8], y[8], zero = 0, loss;
  for (int i = 0; i < 8; ++i) {
    x[i] = (float)i / 4 - 1;
    y[i] = 3 * x[i] - 2;
  }
  check(ncc_set(model, "train_step", "slope", &zero, sizeof zero));
  check(ncc_set(model, "train_step", "intercept", &zero, sizeof zero));
  check(ncc_bind_argument(model, "train_step", "x", x, sizeof x));
  check(ncc_bind_argument(model, "train_step", "y", y, sizeof y));
  check(ncc_bind_result(model, "train_step", "loss", &loss, sizeof loss));
  for (int step = 0; step < 100; ++step)
    check(ncc_run(model, "train_step"));

  void *slope, *intercept;
  check(ncc_argument(model, "train_step", "slope", &slope));
  check(ncc_argument(model, "train_step", "intercept", &intercept));
  printf("y = %.3f x %+.3f, loss %.6f\n", *(float *)slope, *(float *)intercept, loss);
  ncc_close(model);
  return 0;
}
