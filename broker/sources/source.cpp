#include "broker/sources/source.hpp"

#include <unistd.h>

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {
namespace {

constexpr std::size_t longest_quote = 300;
// For a byte order mark and line ends around a value of the greatest length.
constexpr std::size_t trimmed_bytes = 16;

}  // namespace

std::string Mint::quote(std::string text) const {
  // What is cut off here lies far past what is shown, so no half of a secret shows.
  text.resize(std::min(text.size(), 8 * limits::secret_bytes));
  Mask(secrets).apply(text);
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\t' || c == '\r'; }, ' ');
  return printable(trim(text), longest_quote);
}

Source::Source(SourceSettings settings, SourceContext& context)
    : settings_(std::move(settings)), context_(context) {
  for (const auto& [key, inner] : settings_.secrets) {
    inputs_[key] = find_source_type(inner.type)->make(inner, context);
  }
}

bool Source::calls_issuer() const {
  const auto is_url = [](const SourceKey& key) { return key.kind == KeyKind::url; };
  return std::ranges::any_of(source_keys(settings_.type), is_url) ||
         std::ranges::any_of(inputs_,
                             [](const auto& input) { return input.second->calls_issuer(); });
}

Result<> Source::check() const {
  for (const auto& [key, source] : inputs_) {
    if (const auto works = source->check(); !works)
      return fail("`{}`: {}", key, works.error().message);
  }
  return {};
}

Task<Result<Secret>> Source::input(Mint& mint, std::string key) const {
  const auto source = inputs_.find(key);
  if (source == inputs_.end()) co_return Secret(text(key));
  ++mint.depth;
  auto fetched = co_await source->second->fetch(mint);
  --mint.depth;
  if (!fetched) co_return fail("`{}`: {}", key, fetched.error().message);
  if (fetched->value.empty()) co_return fail("`{}`: its source gave an empty value", key);
  mint.secrets.push_back(fetched->value);
  co_return std::move(fetched->value);
}

Result<std::shared_ptr<Source>> make_source(const SourceSettings& settings,
                                            SourceContext& context) {
  if (const auto checked = check_source(settings); !checked)
    return fail("{}", checked.error().message);
  return find_source_type(settings.type)->make(settings, context);
}

std::chrono::seconds lifetime_at(const SourceSettings& settings, std::chrono::seconds usual) {
  const auto given = parse_integer<std::int64_t>(text_at(settings, "lifetime"));
  return given ? std::chrono::seconds(*given) : usual;
}

std::string minted_for(const SourceSettings& settings, std::chrono::seconds usual) {
  return fmt::format("minted for {} at a time, not revocable",
                     duration_in_words(lifetime_at(settings, usual)));
}

SourceCheck check_goes_with(const SourceSettings& settings, std::string_view key,
                            std::string_view needed) {
  if (!has_key(settings, key) || has_key(settings, needed)) return {};
  return bad_key(key, "`{}` needs `{}` too", key, needed);
}

SourceCheck check_exactly_one(const SourceSettings& settings,
                              const std::vector<std::string>& keys) {
  const auto is_set = [&settings](const std::string& key) { return has_key(settings, key); };
  if (std::ranges::count_if(keys, is_set) == 1) return {};
  return bad_key("", "a source of type {} needs exactly one of `{}`", settings.type,
                 join(keys, "`, `"));
}

ValueReader::ValueReader() : bytes_(limits::secret_bytes + trimmed_bytes, '\0') {}

Result<bool> ValueReader::read_from(int fd) {
  while (size_ < bytes_.size()) {
    const auto got = TEMP_FAILURE_RETRY(::read(fd, bytes_.data() + size_, bytes_.size() - size_));
    if (got == 0) return true;
    if (got < 0 && errno == EAGAIN) return false;
    if (got < 0) return fail("{}", std::generic_category().message(errno));
    size_ += static_cast<std::size_t>(got);
  }
  return fail("it is longer than {} bytes", limits::secret_bytes);
}

Secret ValueReader::value() const {
  return value_in_text({bytes_.data(), size_});
}

Secret value_in_text(std::string_view text) {
  text = without_byte_order_mark(text);
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  return Secret(text);
}

}  // namespace postern
