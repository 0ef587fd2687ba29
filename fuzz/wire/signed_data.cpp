#include "proxy/wire/content/signed_data.hpp"

#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const auto login = parse_ssh_login_request(input);
  const auto object = parse_unsigned_git_object(input);
  ensure(!login || !object, "nothing is both a login and a git object");
  if (login) {
    ensure(!input.starts_with("SSHSIG"), "a login's signature is no signature of a file");
    ensure(input.ends_with(login->key), "nothing follows a login's key");
  }
  if (!object) return;
  const auto first = object->kind == "commit" ? "tree" : "object";
  ensure(input.starts_with(fmt::format("{} {}\n", first, object->subject)),
         "the log names what the object names");
  ensure(!input.substr(0, input.find("\n\n")).contains("\ngpgsig "), "it is not signed already");
}
