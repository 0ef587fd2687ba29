#include "proxy/wire/content/signed_data.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

constexpr std::uint8_t ssh_userauth_request = 50;
constexpr std::size_t shortest_ssh_session_id = 20;  // it is a digest
constexpr std::size_t longest_ssh_session_id = 64;

constexpr auto git_object_kinds =
    std::to_array<std::string_view>({"commit", "tree", "blob", "tag"});
constexpr auto fixed_commit_headers = std::to_array<std::string_view>(
    {"tree", "parent", "author", "committer", "gpgsig", "gpgsig-sha256"});

class GitHeaders {
 public:
  explicit GitHeaders(std::string_view lines) : rest_(lines) {}

  // The next line's value, if the line has this name.
  std::optional<std::string_view> take(std::string_view name) {
    const auto [line, after] = split_once(rest_, '\n');
    const auto [found, value] = split_once(line, ' ');
    if (found != name) return std::nullopt;
    rest_ = after;
    return value;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

bool is_git_object_name(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

// `NAME <ADDRESS> SECONDS +ZONE`
bool is_git_person(std::string_view text) {
  const auto [name, after_name] = split_once(text, '<');
  const auto [address, after_address] = split_once(after_name, '>');
  if (name.contains('>') || address.contains('<') || !after_address.starts_with(' ')) return false;
  const auto [seconds, zone] = split_once(after_address.substr(1), ' ');
  return parse_integer<std::uint64_t>(seconds) && zone.size() == 5 &&
         (zone[0] == '+' || zone[0] == '-') && std::ranges::all_of(zone.substr(1), is_digit);
}

// Such as `encoding` and `mergetag`. `git commit --amend` also keeps those of other tools.
bool are_extra_commit_headers(std::string_view lines) {
  if (lines.empty()) return true;
  return !lines.starts_with(' ') && std::ranges::all_of(split(lines, '\n'), [](auto line) {
    const auto name = split_once(line, ' ').first;
    return is_alnum_or("-:_", name) && !is_among(fixed_commit_headers, name);
  });
}

bool is_rest_of_commit(GitHeaders headers, std::size_t name_size) {
  while (const auto parent = headers.take("parent")) {
    if (parent->size() != name_size || !is_git_object_name(*parent)) return false;
  }
  return is_git_person(headers.take("author").value_or("")) &&
         is_git_person(headers.take("committer").value_or("")) &&
         are_extra_commit_headers(headers.rest());
}

bool is_rest_of_tag(GitHeaders headers) {
  return is_among(git_object_kinds, headers.take("type").value_or("")) &&
         !headers.take("tag").value_or("").empty() &&
         is_git_person(headers.take("tagger").value_or("")) && headers.rest().empty();
}

}  // namespace

Result<SshLoginRequest> parse_ssh_login_request(std::string_view data) {
  ByteReader reader(data);
  const auto session = reader.counted(4);
  const auto message = reader.u8();
  SshLoginRequest request{.user = reader.counted(4)};
  const auto service = reader.counted(4);
  const auto method = reader.counted(4);
  const auto is_signed = reader.u8();
  request.algorithm = reader.counted(4);
  request.key = reader.counted(4);
  if (!reader.read_exactly() || session.size() < shortest_ssh_session_id ||
      session.size() > longest_ssh_session_id || message != ssh_userauth_request ||
      service != "ssh-connection" || method != "publickey" || is_signed != 1) {
    return fail("this is not an SSH login request");
  }
  return request;
}

Result<UnsignedGitObject> parse_unsigned_git_object(std::string_view payload) {
  if (payload.size() > limits::signed_object_bytes) {
    return fail("a commit or tag to be signed may have {} bytes", limits::signed_object_bytes);
  }
  const auto end = payload.find("\n\n");
  if (end != payload.npos && !payload.contains('\0')) {
    GitHeaders headers(payload.substr(0, end));
    if (const auto tree = headers.take("tree")) {
      if (is_git_object_name(*tree) && is_rest_of_commit(headers, tree->size()))
        return UnsignedGitObject{"commit", *tree};
    } else if (const auto object = headers.take("object")) {
      if (is_git_object_name(*object) && is_rest_of_tag(headers))
        return UnsignedGitObject{"tag", *object};
    }
  }
  return fail("only well-formed commits and tags are signed");
}

}  // namespace postern
