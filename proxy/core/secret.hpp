#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace postern {

// A value that must not be shown. It has no formatter, stream operator or implicit conversion, so
// every use is a visible call to `reveal`. Its memory is wiped when it goes.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string_view value) : bytes_(value.begin(), value.end()) {}
  // Takes the value out of `text`, and wipes that.
  static Secret take(std::string& text);

  Secret(const Secret&) = default;
  Secret(Secret&&) noexcept = default;
  Secret& operator=(Secret other) noexcept {
    bytes_.swap(other.bytes_);
    return *this;
  }
  ~Secret();

  std::string_view reveal() const { return {bytes_.data(), bytes_.size()}; }
  bool empty() const { return bytes_.empty(); }
  // The time this takes does not depend on where the two differ.
  bool equals(std::string_view other) const;

 private:
  std::vector<char> bytes_;
};

// Overwrites all of the string's storage and leaves it empty.
void wipe(std::string& text);

}  // namespace postern
