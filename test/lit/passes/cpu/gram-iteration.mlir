// RUN: ncc-opt %s --nc-inline --nc-gram-iteration | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-gram-iteration=disable=gram-iteration | FileCheck %s --check-prefix=APART
// RUN: ncc-opt %s --nc-inline --nc-precision=reads=bf16 --nc-gram-iteration | FileCheck %s --check-prefix=BF16
// RUN: ncc check %s --no-finite-differences

// APART-NOT: nc.symmetric

!tall = tensor<260x130xf32>
!wide = tensor<130x260xf32>
!g = tensor<130x130xf32>

func.func private @small(%x: !tall) -> !tall {
  %bounded = nc.tanh %x : !tall
  %scale = nc.constant dense<0.005> : !tall
  %y = nc.mul %bounded, %scale : !tall
  return %y : !tall
}

func.func private @quintic(%x: !tall) -> !tall {
  %t = nc.transpose %x order [1, 0] : !tall -> !wide
  %gram = nc.matmul %t, %x : !wide, !tall -> !g
  %square = nc.matmul %gram, %gram : !g, !g -> !g
  %a = nc.constant dense<3.4445> : !tall
  %b = nc.constant dense<-4.775> : !g
  %c = nc.constant dense<2.0315> : !g
  %linear = nc.mul %b, %gram : !g
  %quadratic = nc.mul %square, %c : !g
  %z = nc.add %quadratic, %linear : !g
  %product = nc.matmul %x, %z : !tall, !g -> !tall
  %own = nc.mul %a, %x : !tall
  %next = nc.add %own, %product : !tall
  return %next : !tall
}

func.func private @cubic(%x: !wide) -> !wide {
  %t = nc.transpose %x order [1, 0] : !wide -> !tall
  %gram = nc.matmul %x, %t : !wide, !tall -> !g
  %product = nc.matmul %gram, %x : !g, !wide -> !wide
  %a = nc.constant dense<1.5> : !wide
  %b = nc.constant dense<0.5> : !wide
  %own = nc.mul %x, %a : !wide
  %other = nc.mul %product, %b : !wide
  %next = nc.sub %own, %other : !wide
  return %next : !wide
}

// Five steps make a run of three and a run of two. In bf16 they stay as they are.
// CHECK-LABEL:   @five_quintic_steps
// CHECK-COUNT-2:   nc.matmul {{.*}} -> tensor<260x130xf32>
// CHECK-NOT:       nc.matmul {{.*}} -> tensor<260x130xf32>
// BF16-LABEL:    @five_quintic_steps
// BF16-NOT:        nc.symmetric
func.func @five_quintic_steps(%x: !tall) -> !tall {
  %0 = func.call @small(%x) : (!tall) -> !tall
  %1 = func.call @quintic(%0) : (!tall) -> !tall
  %2 = func.call @quintic(%1) : (!tall) -> !tall
  %3 = func.call @quintic(%2) : (!tall) -> !tall
  %4 = func.call @quintic(%3) : (!tall) -> !tall
  %5 = func.call @quintic(%4) : (!tall) -> !tall
  return %5 : !tall
}

// CHECK-LABEL: @three_cubic_steps
// CHECK:         nc.matmul {{.*}} -> tensor<130x260xf32>
// CHECK-NOT:     nc.matmul
// BF16-LABEL:  @three_cubic_steps
// BF16:          reads bf16 {nc.symmetric}
func.func @three_cubic_steps(%x: !tall) -> !wide {
  %small = func.call @small(%x) : (!tall) -> !tall
  %0 = nc.transpose %small order [1, 0] : !tall -> !wide
  %1 = func.call @cubic(%0) : (!wide) -> !wide
  %2 = func.call @cubic(%1) : (!wide) -> !wide
  %3 = func.call @cubic(%2) : (!wide) -> !wide
  return %3 : !wide
}

// CHECK-LABEL: @a_step_that_is_returned
// CHECK-NOT:     nc.symmetric
func.func @a_step_that_is_returned(%x: !tall) -> (!tall, !tall) {
  %0 = func.call @small(%x) : (!tall) -> !tall
  %1 = func.call @quintic(%0) : (!tall) -> !tall
  %2 = func.call @quintic(%1) : (!tall) -> !tall
  return %1, %2 : !tall, !tall
}
