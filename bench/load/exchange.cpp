#include "exchange.hpp"

#include <unistd.h>

#include <array>
#include <fstream>
#include <thread>

namespace postern::load {
namespace {

// Several generators share the origin's directory.
std::string upload_name(std::size_t number) {
  return std::to_string(getpid()) + "-" + std::to_string(number);
}

}  // namespace

std::string Exchange::path() const {
  return uploads() ? plan_->path + upload_name(number_) : plan_->path;
}

void Exchange::on_status(std::size_t status) {
  if (status == 401) throw Failure("status 401: the origin did not get the credential");
  if (status != (uploads() ? 201 : 200)) throw Failure("wrong status " + std::to_string(status));
}

void Exchange::on_body(std::string_view bytes) {
  const std::string_view payload = plan_->payload;
  while (!bytes.empty()) {
    const auto expected = payload.substr(received_ % payload.size(), bytes.size());
    if (!bytes.starts_with(expected)) {
      throw Failure("wrong body, at or after byte " + std::to_string(received_));
    }
    received_ += expected.size();
    bytes.remove_prefix(expected.size());
  }
  if (plan_->read_rate != 0) {
    const std::chrono::duration<double> due(static_cast<double>(received_) /
                                            static_cast<double>(plan_->read_rate));
    // Long pauses let every buffer on the way fill up.
    if (began_ + due > Clock::now() + std::chrono::milliseconds(50)) {
      std::this_thread::sleep_until(began_ + due);
    }
  }
}

Clock::duration Exchange::finish() const {
  const auto taken = Clock::now() - began_;
  const auto expected = uploads() ? 0 : plan_->payload.size() * plan_->repeats;
  if (received_ != expected) {
    throw Failure("wrong body: " + std::to_string(received_) + " bytes instead of " +
                  std::to_string(expected));
  }
  if (uploads()) check_upload();
  return taken;
}

void Exchange::check_upload() const {
  const auto path = plan_->uploads + "/" + upload_name(number_);
  std::ifstream file(path, std::ios::binary);
  unlink(path.c_str());
  std::string_view rest = plan_->payload;
  static std::array<char, std::size_t{128} * 1024> buffer;
  while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    const std::string_view piece(buffer.data(), static_cast<std::size_t>(file.gcount()));
    if (!rest.starts_with(piece)) throw Failure("the origin stored a wrong upload");
    rest.remove_prefix(piece.size());
  }
  if (!rest.empty()) throw Failure("the origin did not store the whole upload");
}

}  // namespace postern::load
