// The first byte sets the size of the pieces. Wherever a text is cut, no part of a secret passes.
#include "proxy/wire/secrets/secret_watch.hpp"

#include <algorithm>

#include "proxy/wire/secrets/secret_spellings.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  static const Secret secret("q7Zr2Lm9+Xw4Tb8/Nc3V");
  static const auto spellings = watched_spellings_of(secret);
  static const auto watch = [] {
    SecretPrints prints{.salt = "salt"};
    prints.add("it", secret.reveal());
    return std::make_shared<const SecretWatch>(std::move(prints));
  }();
  if (input.empty()) return;
  const std::size_t step = static_cast<unsigned char>(input.front()) + 1U;
  const auto text = input.substr(1);
  std::size_t first = text.npos;
  for (const Secret& spelling : spellings) first = std::min(first, text.find(spelling.reveal()));

  StreamWatch stream(watch);
  std::string passed;
  for (std::size_t at = 0; at < text.size(); at += step) {
    const auto cleared = stream.feed(text.substr(at, step));
    if (!cleared) {
      ensure(first != text.npos, "only a secret is refused");
      ensure(passed.size() <= first, "nothing of it has passed");
      return;
    }
    passed += *cleared;
  }
  ensure(first == text.npos, "every spelling is found");
  ensure(passed.append(stream.held()) == text, "any other text passes unchanged");
}
