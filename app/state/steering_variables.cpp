#include "app/state/steering_variables.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// No list of names is ever whole, so these go by family.
constexpr std::string_view steering_prefixes =
    "LD_ DYLD_ BASH ZSH PROMPT RPROMPT HIST LESS MALLOC GLIBC_ GCONV LC_ XDG_ SSH_ SUDO_ SYSTEMD_ "
    "DBUS_ GIT_ PYTHON PIP_ UV_ PERL RUBY GEM_ BUNDLE_ NODE_ NPM_CONFIG_ YARN_ DENO_ BUN_ JAVA_ "
    "JDK_ LUA_ PHP DOTNET_ CORECLR_ CARGO_ RUSTC RUSTUP_ SSL OPENSSL_ GNUTLS_ CURL_ KRB5 DOCKER_ "
    "GTK_ GIO_ QT_ VIM POSTERN_ _";
constexpr std::string_view steering_suffixes =
    "PATH PROXY HOME DIR DIRS ROOT _FILE OPTIONS OPTS FLAGS _ARGS COMMAND _CMD _BIN _BINARY "
    "_PROGRAM _WRAPPER ASKPASS EDITOR PAGER SHELL BROWSER CONFIG _CONF _BUNDLE _CERTS CAINFO "
    "PRELOAD STARTUP _ENV _PROFILE";
constexpr std::string_view steering_names =
    "ENV GOENV IFS PS0 PS1 PS2 PS3 PS4 RPS1 PWD OLDPWD USER LOGNAME UID EUID LANG LANGUAGE TZ TERM "
    "TERMCAP TERMINFO TMP TEMP TMOUT VISUAL DISPLAY MAIL FCEDIT NULLCMD READNULLCMD INPUTRC WGETRC "
    "SYSTEM_WGETRC NETRC EXINIT HOSTALIASES LOCALDOMAIN MAKEFILES CC CXX CPP LD AR GOTOOLCHAIN "
    "POSIXLY_CORRECT";
// `NODE_AUTH_TOKEN` and `CARGO_REGISTRY_TOKEN` are credentials, whatever their family.
constexpr std::string_view secret_suffixes = "TOKEN _API_KEY _SECRET _PASSWORD";

}  // namespace

bool steers_programs(std::string_view variable) {
  // zsh ties `path` to `PATH`, and clients read `https_proxy`.
  const std::string name = to_upper(variable);
  const auto starts = [&name](std::string_view word) { return name.starts_with(word); };
  const auto ends = [&name](std::string_view word) { return name.ends_with(word); };
  if (std::ranges::any_of(split(secret_suffixes, ' '), ends)) return false;
  return std::ranges::any_of(split(steering_prefixes, ' '), starts) ||
         std::ranges::any_of(split(steering_suffixes, ' '), ends) ||
         std::ranges::count(split(steering_names, ' '), name) > 0;
}

}  // namespace postern
