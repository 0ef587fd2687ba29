// `{type: value, value: TEXT}`: a secret that a tenant gave to the API.
#include <array>

#include "broker/sources/source.hpp"

namespace postern {
namespace {

class GivenValueSource final : public Source {
 public:
  using Source::Source;
  Task<Result<Fetched>> fetch(Mint& /*mint*/) override { co_return Fetched{Secret(text("value"))}; }
};

constexpr std::array value_keys{SourceKey{"value", KeyKind::text, true}};

}  // namespace

const SourceType value_type{"value", value_keys, make_as<GivenValueSource>};

}  // namespace postern
