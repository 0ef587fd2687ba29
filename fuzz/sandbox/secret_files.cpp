// The first byte chooses a format. Whatever the text, only its secrets change, and they come back.
#include "sandbox-glue/secrets/placeholder.hpp"
#include "sandbox-glue/secrets/rewrite.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  if (input.empty()) return;
  const Secret key("a key");
  constexpr unsigned formats = static_cast<unsigned>(view::SecretFormat::opaque) + 1;
  const auto format =
      static_cast<view::SecretFormat>(static_cast<unsigned char>(input.front() - '0') % formats);
  const auto text = input.substr(1);
  const auto secrets = view::real_secrets_in(key, format, text);
  std::size_t end = 0;
  for (const auto& [found, placeholder] : secrets) {
    ensure(end <= found.span.begin && found.span.begin < found.span.end, "secrets are in order");
    end = found.span.end;
    ensure(!found.value.equals(placeholder), "a placeholder is not the value");
    ensure(found.pem || view::is_placeholder(key, placeholder), "a placeholder is known again");
  }
  ensure(end <= text.size(), "secrets lie within the text");
  const auto covered = view::with_placeholders(text, secrets);
  ensure(view::restore_text(key, format, text, covered).value_or("") == text, "all comes back");
  const auto edited = view::restore_text(key, format, text, covered.substr(0, covered.size() / 2));
  ensure(!edited || !secrets.empty() || *edited == text.substr(0, text.size() / 2),
         "a text without secrets is taken as it is");
}
