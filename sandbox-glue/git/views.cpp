#include "sandbox-glue/git/views.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include <algorithm>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/git/aftermath.hpp"
#include "sandbox-glue/git/covered_files.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/git/link.hpp"
#include "sandbox-glue/git/mounting.hpp"
#include "sandbox-glue/git/roles.hpp"
#include "sandbox-glue/git/server.hpp"
#include "sandbox-glue/git/subtree.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {
namespace {

bool has_input(int socket, int milliseconds) {
  pollfd wanted{.fd = socket, .events = POLLIN};
  return ::poll(&wanted, 1, milliseconds) > 0;
}

}  // namespace

struct GitViews::State {
  Result<> start_server() {
    auto sockets = socket_pair();
    if (!sockets) return pass(sockets);
    auto file = memory_file("");
    if (!file) return pass(file);
    auto child = Child::start({.program = "/proc/self/exe",
                               .arguments = {"postern", std::string(git_server_command)},
                               .environment = sanitizer_variables(),
                               .fds = {-1, -1, -1, sockets->second.get(), file->get()}});
    if (!child) return pass(child);
    server = std::move(*child);
    link = std::move(sockets->first);
    notes = std::move(*file);
    return {};
  }

  std::string covered(const Path& place, std::string_view text, Author author) const {
    const auto changed =
        request.cover_secrets ? request.cover_secrets(place, text, author) : std::nullopt;
    return changed.value_or(std::string(text));
  }

  Result<> prepare() {
    GitPlan& plan = survey.plan;
    // Each run holds a shared lock, so that the last one to end knows that it is.
    for (const auto& place : plan.served) {
      UniqueFd& directory = anchors[place];
      directory.reset(::open(place.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (!directory) return fail_errno("cannot open {}", shown(place));
      if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) drop_unchanged_copies(place, held);
      ::flock(directory.get(), LOCK_SH);
    }
    for (const auto& place : survey.vital) {
      if (anchors.contains(place)) continue;
      anchors[place].reset(::open(place.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    }
    for (const auto& anchor : anchors) births[anchor.first] = birth_at(anchor.first);
    for (const auto& place : survey.to_park) {
      if (auto parked = park_gitlinks(place, plan.known[place].submodules); !parked) return parked;
    }
    for (const auto& [place, known] : plan.known) {
      for (const auto& config : {Path(place) / "config", Path(place) / "config.worktree"}) {
        const auto text = lies_in(plan.hidden, config) ? "" : small_file(config);
        if (!text.empty()) plan.configs[config] = {text, covered(config, text, Author::user)};
        held_before[config] = small_file(held.path_of(HeldStore::Tree::inside, config));
      }
    }
    plan.store = held.directory();
    plan.base = tidy(held.path_of(HeldStore::Tree::base, "/"));
    plan.inside = tidy(held.path_of(HeldStore::Tree::inside, "/"));
    if (plan.served.empty()) return {};
    if (auto made = make_private_directory(plan.store); !made) return made;
    if (!send_text(link.get(), plan.encode())) return fail("its server has ended");
    return {};
  }

  bool is_in_place(const Path& place) const {
    const auto birth = births.find(place);
    return birth != births.end() && birth->second == birth_at(place);
  }

  const Path* root_of(const Path& place) const {
    const auto& served = survey.plan.served;
    const auto root =
        std::ranges::find_if(served, [&](const Path& each) { return contains(each, place); });
    return root != served.end() && is_in_place(*root) ? &*root : nullptr;
  }

  // The server may be hostile by now.
  std::vector<std::string> server_notes() const {
    std::vector<std::string> lines;
    std::string text(std::size_t{16} << 10U, '\0');
    const auto size = ::pread(notes.get(), text.data(), text.size(), 0);
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    for (const auto line : split(text, '\n')) {
      if (!line.empty()) lines.push_back(printable(line));
    }
    return lines;
  }

  // It does not read the file, which just after a save would pass for the sandbox's doing.
  bool is_covered(const Path& place) const {
    return is_file(place) &&
           (covered_files.contains(place) || covered_files.contains(birth_key(place)));
  }

  // Gives whether the server is still there.
  bool answer_server() const {
    const auto question = receive_text(link.get());
    if (!question || question->empty()) return false;
    const auto [place, text] = split_once(std::string_view(*question).substr(1), '\0');
    if (question->front() == asks_to_cover) {
      return send_text(link.get(), covered(place, text, Author::unknown));
    }
    const auto known = survey.checkouts.find(place);
    const Path checkout = known == survey.checkouts.end() ? work_tree_of(place) : known->second;
    auto paths = decode_paths(text);
    std::erase_if(paths, [&](const std::string& path) {
      return checkout.empty() || !is_covered(checkout / path);
    });
    return send_text(link.get(), encode_paths(paths));
  }

  Task<Error> serve_server() const {
    if (!server) co_await forever();
    // Not even SIGKILL ends a process that waits for the server, so it must not wait for us.
    struct HangUp {
      int socket;
      ~HangUp() { ::shutdown(socket, SHUT_WR); }
    };
    const HangUp when_cancelled{link.get()};
    Watch watch(link.get());
    while (true) {
      if (!has_input(link.get(), 0)) {
        co_await watch.readable();
      } else if (answer_server()) {
        co_await next_turn();
      } else {
        co_return Error{"the process that guards git's directory has died"};
      }
    }
  }

  std::optional<Error> displacement() const {
    for (const auto& place : survey.vital) {
      if (is_in_place(place)) continue;
      return fail("{} was moved or replaced, and git on the host would trust what took its place",
                  shown(place, request.working_directory))
          .error();
    }
    return std::nullopt;
  }

  Task<Error> watch_places() const {
    const UniqueFd changes(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    std::optional<Watch> readiness;
    bool is_watched = static_cast<bool>(changes);
    std::set<Path> places(survey.vital);
    places.insert(survey.pins.begin(), survey.pins.end());
    for (const auto& place : places) {
      constexpr auto events = IN_MOVE_SELF | IN_DELETE_SELF | IN_ATTRIB | IN_DONT_FOLLOW;
      is_watched = is_watched && ::inotify_add_watch(changes.get(), place.c_str(), events) >= 0;
    }
    if (is_watched) readiness.emplace(changes.get());
    while (true) {
      if (auto moved = displacement()) co_return std::move(*moved);
      // An open directory that is removed makes no event.
      co_await within(std::chrono::milliseconds(is_watched ? 1000 : 50),
                      next_change(changes.get(), readiness));
    }
  }

  // It removes the locks that the sandbox has left.
  void stop_server() {
    constexpr int patience_ms = 5000;
    if (!server) return;
    ::shutdown(link.get(), SHUT_WR);
    has_input(link.get(), patience_ms);
    server.reset();
  }

  HeldStore held;
  GitViewRequest request;
  GitSurvey survey;
  std::unique_ptr<Child> server;
  UniqueFd link;
  UniqueFd notes;
  std::map<Path, UniqueFd> anchors;             // what is served or vital, as it was at the start
  std::map<Path, std::optional<Birth>> births;  // of those, for a process without the descriptors
  std::map<Path, std::string> held_before;
  std::set<std::string> covered_files;  // by place and by birth
  bool is_finished = false;
};

Result<> GitViews::probe(const Stage& stage) {
  if (::access("/dev/fuse", R_OK | W_OK) != 0) return fail_errno("cannot open /dev/fuse");
  auto tried = stage.run([]() -> Result<std::vector<UniqueFd>> {
    if (::unshare(CLONE_NEWNS) != 0) return fail_errno("cannot make a mount namespace");
    if (auto mounted = mount_fuse("/dev"); !mounted) return pass(mounted);
    return {};
  });
  if (!tried) return pass(tried);
  return {};
}

Result<std::unique_ptr<GitViews>> GitViews::mount(const Stage& stage, const HeldStore& held,
                                                  GitViewRequest request) {
  auto views = std::make_unique<GitViews>(std::make_unique<State>(State{held, std::move(request)}));
  State& state = *views->state_;
  const auto failed = [&state](const Error& error) {
    const auto lines = state.server_notes();
    return fail("cannot guard git's directory: {}", lines.empty() ? error.message : lines.back());
  };
  auto survey = survey_git(state.request);
  if (!survey) return failed(survey.error());
  state.survey = std::move(*survey);
  const bool serves_any = !state.survey.plan.served.empty();
  auto done = serves_any ? state.start_server() : Result<>();
  if (done) done = state.prepare();
  if (!done) return failed(done.error());
  if (!serves_any && state.survey.pins.empty()) return views;
  const auto mounted = stage.run([&state]() -> Result<std::vector<UniqueFd>> {
    if (auto made = mount_git_views(state.survey, state.link.get()); !made) return pass(made);
    return {};
  });
  if (!mounted) return failed(mounted.error());
  return views;
}

GitViews::GitViews(std::unique_ptr<State> state) : state_(std::move(state)) {}

GitViews::~GitViews() {
  finish();
}

bool GitViews::covers(const Path& place) const {
  const auto& native = state_->survey.native;
  return state_->root_of(place) != nullptr && !lies_in({native.begin(), native.end()}, place);
}

bool GitViews::serves(const Path& git_directory) const {
  if (!covers(git_directory)) return false;
  const std::string_view path = git_directory.native();
  return state_->survey.plan.place_of(*state_->root_of(git_directory), path, true).git_directory ==
         path;
}

void GitViews::note_covered(const Path& place) {
  state_->covered_files.insert({place.native(), birth_key(place)});
}

Task<Error> GitViews::attend() {
  co_return co_await race(state_->serve_server(), state_->watch_places());
}

std::vector<std::string> GitViews::finish() {
  State& state = *state_;
  if (std::exchange(state.is_finished, true)) return {};
  state.stop_server();
  auto lines = state.server_notes();
  const auto tell = [&lines](const std::vector<std::string>& more) {
    lines.insert(lines.end(), more.begin(), more.end());
  };
  for (const auto& root : state.survey.plan.served) {
    if (!state.is_in_place(root)) continue;
    const int anchor = state.anchors[root].get();
    const bool is_last = ::flock(anchor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    for (const auto& git_directory : git_directories_in(root)) {
      tell(check_git_directory(git_directory, state.survey.plan));
      for (const auto& config : {git_directory / "config", git_directory / "config.worktree"}) {
        const bool is_news = state.held_before[config] !=
                             small_file(state.held.path_of(HeldStore::Tree::inside, config));
        const auto held = settle_held_config(config, state.held, state.request);
        if (is_news) tell(held);
      }
      if (const auto released = is_last ? release_gitlinks(git_directory) : Result<>(); !released) {
        tell({released.error().message});
      }
    }
    if (is_last) drop_unchanged_copies(root, state.held);
    ::flock(anchor, LOCK_UN);
  }
  return lines;
}

}  // namespace postern::view
