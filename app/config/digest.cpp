#include "app/config/digest.hpp"

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

enum class Secrecy { none, login, whole };

Secrecy secrecy_within(const YamlNode& parent, const YamlNode& child, Secrecy of_parent) {
  if (child.key == "parent_proxy") return Secrecy::login;
  if (parent.key == "otlp" && child.key == "headers") return Secrecy::whole;
  // A header that is a map only says where its value is.
  if (of_parent == Secrecy::whole && child.kind == YamlNode::Kind::map) return Secrecy::none;
  return of_parent;
}

std::string without_secret(const std::string& text, Secrecy secrecy) {
  if (secrecy == Secrecy::whole) return "";
  const auto host = text.rfind('@');
  if (secrecy == Secrecy::none || host == text.npos) return text;
  const auto scheme = text.find("://");
  const auto password = text.find(':', scheme < host ? scheme + 3 : 0);
  return text.substr(0, std::min(password, host)) + text.substr(host);
}

void spell_out(const YamlNode& node, Secrecy secrecy, std::string& out) {
  const std::string text = without_secret(node.text, secrecy);
  append_all(
      out, {"(", std::to_string(static_cast<int>(node.kind)), " ", std::to_string(node.key.size()),
            ":", node.key, std::to_string(text.size()), ":", text});
  for (const YamlNode& child : node.children) {
    spell_out(child, secrecy_within(node, child, secrecy), out);
  }
  out += ')';
  if (!node.beneath) return;
  out += '/';
  spell_out(*node.beneath, secrecy, out);
}

}  // namespace

void ConfigDigest::add(std::string_view part) {
  state_ = sha256(state_ + sha256(part));
}

void ConfigDigest::add(const YamlNode& tree) {
  std::string text;
  spell_out(tree, Secrecy::none, text);
  add(text);
}

std::string ConfigDigest::to_string() const {
  return "sha256:" + to_hex(state_);
}

}  // namespace postern
