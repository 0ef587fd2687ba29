// One request, and the check of its reply.
#pragma once

#include <string_view>

#include "plan.hpp"

namespace postern::load {

// Throws `Failure` unless the status and every byte are as the plan says.
class Exchange {
 public:
  Exchange(const Plan& plan, std::size_t number) : plan_(&plan), number_(number) {}

  bool uploads() const { return !plan_->uploads.empty(); }
  std::string path() const;

  void on_status(std::size_t status);
  void on_body(std::string_view bytes);
  // Gives the time since the exchange was made.
  Clock::duration finish() const;

 private:
  void check_upload() const;

  const Plan* plan_;
  std::size_t number_;
  Clock::time_point began_ = Clock::now();
  std::size_t received_ = 0;
};

}  // namespace postern::load
