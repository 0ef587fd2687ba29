#include "app/run/live/live_run.hpp"

#include "app/run/live/config_difference.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/off_loop.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

std::unexpected<Error> sandbox_is_gone() {
  return fail("its sandbox is not running");
}

api::RunChanged one_change(std::string line) {
  return {.done = {std::move(line)}};
}

// A part of a reload that fails leaves the rest standing.
Task<bool> note_part(RunControl::Change pending, std::string key, api::RunChanged& changed) {
  auto part = co_await pending;
  if (!part) {
    changed.warnings.push_back(fmt::format("`sandbox.{}`: {}", key, part.error().message));
    co_return false;
  }
  std::ranges::move(part->done, std::back_inserter(changed.done));
  std::ranges::move(part->warnings, std::back_inserter(changed.warnings));
  co_return true;
}

// Whatever a config has once kept from the sandbox stays out of later mounts.
view::ViewRequest with_protections_of(view::ViewRequest request, const Config& config) {
  const auto add = [](auto& list, const auto& more) {
    for (const auto& item : more) add_once(list, item);
  };
  add(request.hide, config.sandbox.hide);
  add(request.read, config.sandbox.read);
  add(request.secret_files, config.secret_files);
  add(request.trusted_files, config.trusted_files);
  add(request.trusted_if_present, config.trusted_if_present);
  if (!request.config_file) request.config_file = config.path;
  return request;
}

bool is_among_places(const std::vector<view::Path>& paths, const view::Path& path,
                     const view::ViewRequest& request) {
  const auto home = view::find_home(request.host_environment).path;
  const auto place_of = [&](const view::Path& each) {
    return view::resolve(view::anchored(each.native(), request.working_directory, home)).path;
  };
  return std::ranges::find(paths, place_of(path), place_of) != paths.end();
}

bool is_port_denied(RunSession& session, const HostPort& port) {
  Sessions& sessions = session.all();
  const SupervisedSession* found = sessions.table.find(session.id());
  return found != nullptr &&
         any_rule_names(sessions.provisions.terms_of(*found).listed_policy().deny,
                        {port.rule().host.host, port.number});
}

}  // namespace

Task<> LiveRun::serve(Parts parts) {
  struct Leaving {
    LiveRun& run;
    ~Leaving() {
      run.supervisor_.control_run(nullptr);
      run.commands_.stop();
      run.ports_.stop_publishing();
      run.parts_.reset();
    }
  };
  const Leaving leaving{*this};
  commands_.start(parts.sandbox, std::move(parts.environment));
  parts_.emplace(std::move(parts));
  supervisor_.control_run(this);
  // `session end` cuts off this way in as well.
  co_await session_.all().ending.ended(session_.id());
  ports_.stop_publishing();
  co_await forever();
}

template <class T>
Task<Result<T>> LiveRun::in_turn(Task<Result<T>> change) {
  while (is_busy_) co_await turn_over_;
  if (!parts_) co_return sandbox_is_gone();
  struct Turn {
    LiveRun& run;
    ~Turn() {
      run.is_busy_ = false;
      run.turn_over_.notify();
    }
  };
  is_busy_ = true;
  const Turn turn{*this};
  co_return co_await change;
}

Task<Result<std::filesystem::path>> LiveRun::exec(std::vector<std::string> command,
                                                  std::string term, std::string by) {
  return in_turn(commands_.admit(std::move(command), std::move(term), std::move(by)));
}

LiveRun::Change LiveRun::mount(std::filesystem::path path, bool writable, std::string by) {
  return in_turn(mount_now(std::move(path), writable, std::move(by)));
}

LiveRun::Change LiveRun::publish(PublishedPort port, std::string by) {
  return in_turn(publish_now(port, std::move(by)));
}

LiveRun::Change LiveRun::open_host_port(HostPort port, std::string by) {
  return in_turn(open_host_port_now(std::move(port), std::move(by)));
}

LiveRun::Change LiveRun::reload(std::string by) {
  return in_turn(reload_now(std::move(by)));
}

LiveRun::Change LiveRun::mount_now(std::filesystem::path path, bool writable, std::string by) {
  if (!parts_) co_return sandbox_is_gone();
  auto late = parts_->view.prepare_late(parts_->view_request, path, writable);
  if (!late) co_return pass(late);
  // It stays read-only if what lies above it becomes writable.
  if (!*late && !writable) add_once(parts_->view_request.read, path);
  if (!*late) co_return one_change(fmt::format("{} is in view already", view::shown(path)));
  const std::string place = printable((*late)->late_place().native(), 4096);
  const std::string access = writable ? "writable" : "read-only";
  RunChange change{"mount", std::move(by), {{"path", place}, {"access", access}}};
  auto logged = co_await session_.log(std::move(change));
  if (!logged) co_return pass(logged);
  if (!parts_) co_return sandbox_is_gone();

  api::RunChanged changed{{fmt::format("mounted {}, {}", place, access)}, (*late)->warnings()};
  // Only the commands that start from now on can have it.
  if ((*late)->has_mounted_files()) parts_->sandbox.order(InitOrder::replace_mounted_files);
  auto shown = parts_->view.show_late(std::move(*late), parts_->sandbox.mount_namespace());
  if (!shown) co_return pass(shown);
  mounted_.push_back(fmt::format("{} ({})", place, access));
  session_.show("mounted", join(mounted_, ", "));
  co_return changed;
}

LiveRun::Change LiveRun::publish_now(PublishedPort port, std::string by) {
  auto on_host = co_await ports_.publish(port, std::move(by));
  if (!on_host) co_return pass(on_host);
  co_return one_change(
      fmt::format("port {} is published on 127.0.0.1:{}", port.in_sandbox, *on_host));
}

LiveRun::Change LiveRun::unpublish(std::optional<std::uint16_t> on_host, std::uint16_t in_sandbox,
                                   std::string by) {
  auto closed = co_await ports_.unpublish(on_host, in_sandbox, std::move(by));
  if (!closed) co_return pass(closed);
  co_return one_change(on_host ? fmt::format("{}:{} is no longer published", *on_host, in_sandbox)
                               : fmt::format("port {} is no longer published", in_sandbox));
}

LiveRun::Change LiveRun::open_host_port_now(HostPort port, std::string by) {
  auto opened = co_await ports_.open_host_port(port, std::move(by));
  if (!opened) co_return pass(opened);
  auto changed = one_change(fmt::format("port {} leads to the host's", port.number));
  if (is_port_denied(session_, port)) {
    changed.warnings.push_back(
        fmt::format("a deny rule covers 127.0.0.1:{}, and deny beats allow", port.number));
  }
  co_return changed;
}

LiveRun::Change LiveRun::close_host_port(std::uint16_t port, std::string by) {
  auto closed = co_await ports_.close_host_port(port, std::move(by));
  if (!closed) co_return pass(closed);
  co_return one_change(fmt::format("port {} no longer leads to the host's", port));
}

Task<Result<Config>> LiveRun::read_config_again() {
  const Config& first = request_.config;
  std::function<Result<Config>()> reading =
      std::bind_front(request_.load_config, supervisor_.config().withheld);
  auto next = co_await off_loop(std::move(reading));
  if (!next) co_return next;
  // Going on without the file would drop its deny rules.
  if (const auto& path = supervisor_.config().path; path && !next->path) {
    co_return fail("{} is gone", path->native());
  }
  // A variable with a password has left the environment.
  if (!first.names_parent_proxy && !next->names_parent_proxy) {
    next->network.parent_proxies = first.network.parent_proxies;
  }
  co_return next;
}

LiveRun::Change LiveRun::reload_now(std::string by) {
  const auto unchanged = [](const Error& error) {
    return fail("nothing has changed: {}", error.message);
  };
  auto next = co_await read_config_again();
  if (!next) co_return unchanged(next.error());
  if (!parts_) co_return sandbox_is_gone();
  auto view_request = with_protections_of(parts_->view_request, *next);
  if (auto kept = parts_->view.check_reserved(parts_->view_request, view_request); !kept) {
    co_return unchanged(kept.error());
  }
  api::RunChanged changed{.warnings = next->warnings};
  if (const auto keys = keys_needing_a_restart(request_.config, *next); !keys.empty()) {
    changed.warnings.push_back("this needs a restart: " + join(keys, "; "));
  }
  const SandboxConfig wanted = next->sandbox;

  RunChange change{"reload", by, {{"config", printable(next->path.value_or("").native(), 4096)}}};
  if (const auto& file = next->project_file) {
    change.more["project_file"] = printable(file->native(), 4096);
  }
  auto done = co_await session_.log(std::move(change));
  if (!done) co_return unchanged(done.error());
  // First, since the new policy may lack a deny or an ask rule that has stood before such a port.
  co_await close_dropped_ports(wanted.ports, by, changed);
  done = co_await supervisor_.reload(std::move(next));
  if (!done && changed.done.empty()) co_return unchanged(done.error());
  if (!done) {
    co_return fail("{}, but nothing else has changed: {}", join(changed.done, ", "),
                   done.error().message);
  }
  if (!parts_) co_return sandbox_is_gone();
  changed.done.insert(changed.done.begin(), "reloaded the config");
  parts_->view_request = std::move(view_request);
  co_await open_new_ports(wanted.ports, by, changed);
  co_await mount_new_paths(wanted, by, changed);
  co_return changed;
}

// These fail only for a port that the user has closed already.
Task<> LiveRun::close_dropped_ports(const SandboxPorts& wanted, std::string by,
                                    api::RunChanged& changed) {
  const SandboxPorts before = std::exchange(applied_.ports, {});
  for (const auto& port : before.of_host) {
    const auto now = std::ranges::find(wanted.of_host, port.number, &HostPort::number);
    // One that is left only as a gateway's must lose its rule, so it is opened anew.
    if (now != wanted.of_host.end() && (is_gateway(port) || !is_gateway(*now))) {
      applied_.ports.of_host.push_back(port);
      continue;
    }
    const auto closed = co_await close_host_port(port.number, by);
    if (closed) changed.done.push_back(closed->done.front());
  }
  for (const auto& port : before.published) {
    if (is_among(wanted.published, port)) {
      applied_.ports.published.push_back(port);
      continue;
    }
    const auto closed = co_await unpublish(port.on_host, port.in_sandbox, by);
    if (closed) changed.done.push_back(closed->done.front());
  }
}

Task<> LiveRun::open_new_ports(const SandboxPorts& wanted, std::string by,
                               api::RunChanged& changed) {
  for (const auto& port : wanted.of_host) {
    auto& applied = applied_.ports.of_host;
    const auto before = std::ranges::find(applied, port.number, &HostPort::number);
    if (before != applied.end() && is_gateway(*before) == is_gateway(port)) continue;
    auto pending = note_part(open_host_port_now(port, by), "host_ports", changed);
    const bool is_open = co_await pending;
    if (!is_open) continue;
    if (before != applied.end()) applied.erase(before);
    applied.push_back(port);
  }
  for (const auto& port : wanted.published) {
    if (is_among(applied_.ports.published, port)) continue;
    auto pending = note_part(publish_now(port, by), "publish", changed);
    const bool is_open = co_await pending;
    if (is_open) applied_.ports.published.push_back(port);
  }
}

Task<> LiveRun::mount_new_paths(const SandboxConfig& wanted, std::string by,
                                api::RunChanged& changed) {
  // The read-only ones first, since one that lies above a new writable one could not follow it.
  for (int round = 0; round < 2; ++round) {
    const bool writable = round == 1;
    auto& applied = writable ? applied_.write : applied_.read;
    const auto& paths = writable ? wanted.write : wanted.read;
    for (const auto& path : paths) {
      if (!parts_ || is_among(applied, path)) continue;
      // As at the start, a path in both lists is read-only.
      if (writable && is_among_places(wanted.read, path, parts_->view_request)) continue;
      auto pending = note_part(mount_now(path, writable, by), writable ? "write" : "read", changed);
      const bool is_shown = co_await pending;
      if (is_shown) applied.push_back(path);
    }
  }
}

}  // namespace postern
