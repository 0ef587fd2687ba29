#include "app/supervisor/reloader.hpp"

#include "app/config/restart_keys.hpp"
#include "app/output/output.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/off_loop.hpp"

namespace postern {
namespace {

std::string own_ca_certificate(const Config& config) {
  return config.ca ? read_file(config.ca->certificate).value_or("") : "";
}

// Sandboxes follow these at once, but the client of the API server keeps what it began with.
void note_network_of_node(Config& next, const NetworkSettings& first) {
  const auto note = [&next](const char* key, const auto& now, const auto& before) {
    if (to_json(now) != to_json(before)) next.needs_restart.emplace_back(key);
  };
  note("network.dns", next.network.dns, first.dns);
  note("network.hosts", next.network.hosts, first.hosts);
}

// A config's error starts with `FILE:LINE: ` if one line is to blame.
api::ReloadProblem invalid_config(const Error& error) {
  api::ReloadProblem problem{"invalid_config", error.message};
  const std::string_view place =
      std::string_view(error.message).substr(0, error.message.find(": "));
  const auto colon = place.rfind(':');
  if (colon == place.npos) return problem;
  problem.line = parse_integer<std::uint64_t>(place.substr(colon + 1));
  if (problem.line) problem.file = place.substr(0, colon);
  return problem;
}

}  // namespace

Reloader::Reloader(Supervisor& supervisor, ConfigChoice choice, const ServiceManager& manager)
    : supervisor_(supervisor),
      choice_(std::move(choice)),
      manager_(manager),
      ca_certificate_(own_ca_certificate(supervisor.config())),
      network_of_node_(supervisor.config().network) {
  supervisor.reload_by([this] { return reload(); });
}

Task<ReloadOutcome> Reloader::reload() {
  supervisor_.expect_reload();
  if (auto told = manager_.reloading(); !told) warn(told.error().message);
  auto read = co_await read_in_turn();
  auto config = fit_to_running_daemon(std::move(read));
  const bool is_valid = config.has_value();
  api::Reloaded done;
  if (config) done = {config->digest.to_string(), config->needs_restart, config->warnings};
  for (const auto& warning : done.warnings) warn(warning);

  const auto applied = co_await supervisor_.reload(std::move(config));
  if (!applied) {
    announce("the config was not reloaded, and nothing has changed: " + applied.error().message);
    if (!is_valid) co_return std::unexpected(invalid_config(applied.error()));
    co_return std::unexpected(api::ReloadProblem{"not_reloaded", applied.error().message});
  }
  announce(describe(done));
  co_return done;
}

Task<> Reloader::reload_unasked() {
  std::ignore = co_await reload();
}

// One at a time, so that what was read earlier is never applied later.
Task<Result<Config>> Reloader::read_in_turn() {
  while (is_reading_) co_await has_read_;
  is_reading_ = true;
  const auto pass_turn = [](Reloader* self) {
    self->is_reading_ = false;
    self->has_read_.notify();
  };
  const std::unique_ptr<Reloader, decltype(pass_turn)> turn(this);
  ConfigChoice choice = choice_;
  choice.withheld = supervisor_.config().withheld;
  auto reading = off_loop<Config>([choice = std::move(choice)] { return load_config(choice); });
  co_return co_await reading;
}

Result<Config> Reloader::fit_to_running_daemon(Result<Config> config) const {
  if (!config) return config;
  const Config& current = supervisor_.config();
  // Going on without the file would drop its deny rules.
  if (current.path && !config->path) return fail("{} is gone", current.path->native());
  keep_what_needs_a_restart(*config, current);
  if (!is_among(config->needs_restart, "ca") && own_ca_certificate(current) != ca_certificate_) {
    add_once(config->needs_restart, std::string("ca.certificate"));
  }
  if (current.kubernetes) note_network_of_node(*config, network_of_node_);
  return config;
}

void Reloader::announce(const std::string& status) const {
  log_line(status);
  // A daemon that drains has said that it is stopping.
  if (supervisor_.sessions().table.is_closing()) return;
  if (auto told = manager_.ready(status); !told) warn(told.error().message);
}

}  // namespace postern
