// The benchmark's load generator. plan.hpp lists its arguments.
//
// Each line of input, "MILLISECONDS REQUESTS", starts a run that ends at either limit, and is
// answered with a line of JSON. A wrong reply ends the program with status 1.
#include <algorithm>
#include <csignal>
#include <iostream>

#include "driver.hpp"

namespace postern::load {
namespace {

double seconds(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

void serve(const Plan& plan) {
  Driver driver(plan);
  std::string milliseconds;
  std::string requests;
  while (std::cin >> milliseconds >> requests) {
    const auto began = Clock::now();
    auto times =
        driver.run(std::chrono::milliseconds(read_number(milliseconds)), read_number(requests));
    const auto taken = Clock::now() - began;
    if (times.empty()) throw Failure("the run's limits allowed no request");
    std::ranges::sort(times);
    std::cout << R"({"requests":)" << times.size() << R"(,"seconds":)" << seconds(taken)
              << R"(,"median":)" << seconds(times[times.size() / 2]) << R"(,"p99":)"
              << seconds(times[times.size() * 99 / 100]) << "}\n"
              << std::flush;
  }
}

}  // namespace
}  // namespace postern::load

int main(int count, char** arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    postern::load::serve(postern::load::read_plan({arguments + 1, arguments + count}));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "postern-load: " << error.what() << '\n';
    return 1;
  }
}
