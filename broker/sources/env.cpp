// `{type: env, name: NAME}`: a variable of the environment that Postern was started in.
#include <array>
#include <cstdlib>

#include "broker/sources/source.hpp"

namespace postern {
namespace {

class EnvSource final : public Source {
 public:
  EnvSource(const SourceSettings& settings, SourceContext& context) : Source(settings, context) {
    context.secret_variables.insert(name_);
  }

  Result<> check() const override {
    auto value = read();
    if (!value) return pass(value);
    return {};
  }

  Task<Result<Fetched>> fetch(Mint& /*mint*/) override {
    auto value = read();
    if (!value) co_return pass(value);
    co_return Fetched{std::move(*value)};
  }

 private:
  Result<Secret> read() const {
    const char* value = std::getenv(name_.c_str());
    Secret secret = value_in_text(value != nullptr ? value : "");
    if (secret.empty()) {
      return fail("the variable {} is {}; export it where Postern is started", name_,
                  value == nullptr ? "not set" : "empty");
    }
    return secret;
  }

  std::string name_ = text("name");
};

constexpr std::array env_keys{SourceKey{"name", KeyKind::text, true}};

}  // namespace

const SourceType env_type{
    .name = "env", .keys = env_keys, .make = make_as<EnvSource>, .reads_host = true};

}  // namespace postern
