#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/flow/site/pages.hpp"

namespace postern {
namespace {

std::string as_shell_exports(const SandboxSetup::Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    text += fmt::format("export {}={}\n", name, shell_word(value));
  }
  return text;
}

// Takes a path and its content. A file with no placeholder is the user's own, and may be the only
// copy of a real login.
constexpr std::string_view file_placing_function = R"(postern_place() (
  if [ -e "$1" ] || [ -h "$1" ]; then
    old=$([ -f "$1" ] && cat -- "$1") || old=unknown
    case $old in
      '' | *postern_placeholder_*) ;;
      *) printf 'postern: %s holds no placeholder, so it stays as it is\n' "$1" >&2; exit ;;
    esac
  fi
  draft=
  umask 077 && mkdir -p -- "${1%/*}/" && draft=$(mktemp -- "$1.XXXXXX") &&
    printf %s "$2" >|"$draft" && mv -f -- "$draft" "$1" && exit
  printf 'postern: cannot write %s\n' "$1" >&2
  [ -z "$draft" ] || rm -f -- "$draft"
)
)";

std::string shell_path_of(std::string_view path) {
  if (path.starts_with("~/")) return R"("${HOME:-/root}")" + shell_word(path.substr(1));
  if (!path.starts_with(fmt::format("{}/", guest_trust_directory))) return shell_word(path);
  return R"("$postern_dir")" + shell_word(path.substr(guest_trust_directory.size()));
}

std::string refusal_of(const SetupFile& file) {
  return fmt::format("the file of the credential {} is left out: {}", file.credential, file.fault);
}

// A file that can't be written costs a warning, and the rest goes on.
std::string as_placing_commands(const std::vector<SetupFile>& files) {
  if (files.empty()) return "";
  std::string text(file_placing_function);
  for (const SetupFile& file : files) {
    text += file.fault.empty()
                ? fmt::format("postern_place {} {} || :\n", shell_path_of(file.path),
                              shell_word(file.content))
                : fmt::format("echo postern: {} >&2\n", shell_word(refusal_of(file)));
  }
  return text + "unset -f postern_place\n";
}

}  // namespace

OwnReply render_ca(const SandboxSetup& setup, const SandboxSetup::Variables& /*asked*/) {
  return {setup.ca_pem, "application/x-pem-file"};
}

OwnReply render_known_hosts(const SandboxSetup& setup, const SandboxSetup::Variables& /*asked*/) {
  return {setup.known_hosts};
}

OwnReply render_exports(const SandboxSetup& /*setup*/, const SandboxSetup::Variables& asked) {
  return {as_shell_exports(asked)};
}

OwnReply render_object(const SandboxSetup& /*setup*/, const SandboxSetup::Variables& asked) {
  return {write_json(to_json(asked)) + "\n", "application/json"};
}

OwnReply render_list(const SandboxSetup& /*setup*/, const SandboxSetup::Variables& asked) {
  OwnReply reply;
  for (const auto& [name, value] : asked) reply.body += fmt::format("{}={}\n", name, value);
  return reply;
}

OwnReply render_file_list(const SandboxSetup& setup, const SandboxSetup::Variables& /*asked*/) {
  OwnReply reply;
  for (const auto& file : setup.files)
    reply.body += fmt::format("{} {}\n", file.credential, file.path);
  return reply;
}

Task<OwnReply> file_page(InternalRequest request) {
  LiveSession& live = request.connection.live();
  const auto setup = co_await live.setup.get(live.session);
  if (!setup) co_return OwnReply{.body = setup.error().message + "\n", .status = 503};
  const auto file = std::ranges::find(setup->files, request.name, &SetupFile::credential);
  if (file == setup->files.end()) {
    co_return OwnReply{.body = "There is no such file. /files lists them.\n", .status = 404};
  }
  if (!file->fault.empty()) co_return OwnReply{.body = refusal_of(*file) + "\n", .status = 409};
  co_return OwnReply{file->content};
}

// It runs in the caller's shell, so it must not exit, and sets nothing unless the files are there.
OwnReply render_script(const SandboxSetup& setup, const SandboxSetup::Variables& asked) {
  constexpr std::string_view script = R"(postern_dir=${{POSTERN_TRUST_DIR:-{0}}}
if (
  umask 022 && mkdir -p "$postern_dir" && cd "$postern_dir" &&
  printf %s {1} >ca.pem &&
  printf %s {3} >known_hosts &&
  for roots in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
      /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem /dev/null; do
    if [ -r "$roots" ]; then break; fi
  done &&
  {{ cat "$roots" && echo && cat ca.pem; }} >bundle.pem
); then
{2}unset postern_dir
else
  echo "postern: cannot write to $postern_dir; set POSTERN_TRUST_DIR to another directory" >&2
  false
fi
)";
  std::string exports = as_placing_commands(setup.files) + as_shell_exports(asked);
  for (const auto& [name, path] : setup.trust) {
    exports += fmt::format("export {}=\"$postern_dir{}\"\n", name, path.substr(path.rfind('/')));
  }
  if (!setup.known_hosts.empty()) {
    exports += R"(export GIT_SSH_COMMAND="${GIT_SSH_COMMAND:-ssh} -o 'GlobalKnownHostsFile=)"
               R"(\"$postern_dir/known_hosts\" /etc/ssh/ssh_known_hosts'")"
               "\n";
  }
  return {fmt::format(script, guest_trust_directory, shell_word(setup.ca_pem), exports,
                      shell_word(setup.known_hosts))};
}

Task<OwnReply> render_setup(InternalRequest request, SetupRenderer* render) {
  LiveSession& live = request.connection.live();
  auto setup = co_await live.setup.get(live.session);
  OwnReply reply{.status = 503};
  if (setup) {
    auto asked = setup->placeholders;
    if (request.has_parameter("trust")) asked.insert(setup->trust.begin(), setup->trust.end());
    if (request.has_parameter("trust") && !setup->known_hosts.empty() && render != render_script) {
      asked["GIT_SSH_COMMAND"] =
          fmt::format("ssh -o 'GlobalKnownHostsFile={}/known_hosts /etc/ssh/ssh_known_hosts'",
                      guest_trust_directory);
    }
    if (request.has_parameter("proxy")) asked.insert(setup->proxy.begin(), setup->proxy.end());
    reply = render(*setup, asked);
  } else {
    reply.body = setup.error().message + "\n";
  }
  co_return reply;
}

}  // namespace postern
