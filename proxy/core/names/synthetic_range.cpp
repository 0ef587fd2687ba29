#include "proxy/core/names/synthetic_range.hpp"

#include "proxy/core/text.hpp"

namespace postern {

Result<SyntheticRange> SyntheticRange::parse(std::string_view text) {
  constexpr unsigned widest = 8;
  constexpr unsigned narrowest = 16;
  auto cidr = Cidr::parse(text);
  if (!cidr) return pass(cidr);
  const auto parts = split(text, '/');
  const unsigned prefix = parse_integer<unsigned>(parts.back()).value_or(0);
  if (text.contains(':') || prefix < widest || prefix > narrowest) {
    return fail("'{}' is not an IPv4 range from /{} to /{}, such as 28.0.0.0/16", printable(text),
                widest, narrowest);
  }
  for (const char* special :
       {"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "224.0.0.0/4"}) {
    const Cidr taken = Cidr::parse(special).value();
    if (taken.contains(*cidr) || cidr->contains(taken)) {
      return fail("{} overlaps {}, which has another use in a sandbox", text, special);
    }
  }
  SyntheticRange range;
  range.first_ = IpAddress::parse(parts.front()).value().v4();
  range.prefix_ = prefix;
  return range;
}

std::string SyntheticRange::to_string() const {
  return fmt::format("{}/{}", IpAddress::from_v4(first_).to_string(), prefix_);
}

}  // namespace postern
