// `{type: env, name: NAME}`: a variable of the environment that Postern was started in.
#include <cstdlib>

#include "broker/sources/source.hpp"

namespace postern {
namespace {

class EnvSource final : public Source {
 public:
  explicit EnvSource(std::string name) : name_(std::move(name)) {}

  Result<> check() const override {
    auto value = read();
    if (!value) return pass(value);
    return {};
  }

  Task<Result<Fetched>> fetch(Lessee /*lessee*/) override {
    auto value = read();
    if (!value) co_return pass(value);
    co_return Fetched{std::move(*value)};
  }

 private:
  Result<Secret> read() const {
    const char* value = std::getenv(name_.c_str());
    if (value == nullptr || *value == '\0') {
      return fail("the variable {} is {}; export it where Postern is started", name_,
                  value == nullptr ? "not set" : "empty");
    }
    return Secret(value);
  }

  std::string name_;
};

}  // namespace

MadeSource make_env_source(const SourceSettings& settings, SourceContext& context) {
  auto name = required_value(settings, "name");
  if (!name) return pass(name);
  context.secret_variables.insert(*name);
  return std::make_shared<EnvSource>(std::move(*name));
}

}  // namespace postern
