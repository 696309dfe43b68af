#include "runtime/cuda/PrimaryContext.h"

#include "runtime/cuda/Driver.h"

namespace nc::cuda {
namespace {

/// Makes a context current while it lives.
class Current {
public:
  explicit Current(Context context) : result(driver.contextPush.unchecked(context)) {}
  Current(const Current &) = delete;
  Current &operator=(const Current &) = delete;
  ~Current() {
    if (Context popped = nullptr; result == Success)
      driver.contextPop.unchecked(&popped);
  }

  const Driver &driver = Driver::get();
  const Result result;
};

class ContextExecutor final : public GpuExecutor {
public:
  ContextExecutor(int device, const std::function<std::unique_ptr<GpuExecutor>()> &make) {
    driver.primaryContextRetain(&context, device);
    retained = {device, driver.primaryContextRelease};
    inner = within(make);
  }

  ~ContextExecutor() override {
    Current current(context);
    inner.reset();
  }

  uint64_t bytesToPrepare(const Entry &entry) const override {
    return within([&] { return inner->bytesToPrepare(entry); });
  }
  void prepare(const Entry &entry) override {
    within([&] { inner->prepare(entry); });
  }
  void run(const Entry &entry, std::span<void *const> ports) override {
    within([&] { inner->run(entry, ports); });
  }
  void changed(void *port) override {
    within([&] { inner->changed(port); });
  }
  void fetch(void *port) override {
    within([&] { inner->fetch(port); });
  }
  void wait() override {
    within([&] { inner->wait(); });
  }
  Stream queue() const override { return inner->queue(); }
  void lend(void *port, Address memory, uint64_t bytes) override {
    within([&] { inner->lend(port, memory, bytes); });
  }

private:
  template <typename Work> std::invoke_result_t<Work> within(const Work &work) const {
    Current current(context);
    check(current.result, driver.contextPush.name);
    return work();
  }

  const Driver &driver = Driver::get();
  Context context = nullptr;
  Owned<int> retained;
  std::unique_ptr<GpuExecutor> inner;
};

} // namespace

std::unique_ptr<Executor>
inPrimaryContext(int device, const std::function<std::unique_ptr<GpuExecutor>()> &make) {
  return std::make_unique<ContextExecutor>(device, make);
}

void withPrimaryContext(int device, const std::function<void()> &work) {
  const Driver &driver = Driver::get();
  Context context = nullptr;
  driver.primaryContextRetain(&context, device);
  Owned<int> retained(device, driver.primaryContextRelease);
  Current current(context);
  check(current.result, driver.contextPush.name);
  work();
}

} // namespace nc::cuda
