#include "app/state/ca_generations.hpp"

#include "app/state/stored_format.hpp"

namespace postern {
namespace {

std::filesystem::path rotation_file(const StateDirectory& state) {
  return state.ca() / "rotation.json";
}

}  // namespace

Result<CaGenerations> read_ca_generations(const StateDirectory& state) {
  const auto path = rotation_file(state);
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return CaGenerations();
  auto text = read_file(path);
  if (!text) return pass(text);
  auto generations = parse_versioned<CaGenerations>(*text, CaGenerations().version);
  if (!generations) return fail("cannot use {}: {}", path.native(), generations.error().message);
  return generations;
}

Result<> write_ca_generations(const StateDirectory& state, const CaGenerations& generations) {
  return replace_file(rotation_file(state), write_json(to_json(generations)) + "\n");
}

CaLocation ca_location(const StateDirectory& state, std::string_view generation) {
  const auto suffix = generation.empty() ? ".pem" : fmt::format("-{}.pem", generation);
  return {state.ca() / ("certificate" + suffix), state.ca() / ("key" + suffix), true};
}

}  // namespace postern
