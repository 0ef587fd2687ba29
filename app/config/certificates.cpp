#include "app/config/sections.hpp"

namespace postern {

// Only certificates are kept: this text goes to the proxy, and the file may hold a key too.
std::string read_certificates(ConfigReader& reader, const YamlNode& node, Config& config) {
  constexpr std::string_view begin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view end = "-----END CERTIFICATE-----";
  const bool is_inline = node.text.starts_with(begin);
  const std::string pem = is_inline ? node.text : reader.file_text(node);
  if (reader.failed()) return {};
  const std::string name = is_inline ? node.key : reader.path(node).native();
  std::string certificates;
  for (auto from = pem.find(begin); from != std::string::npos; from = pem.find(begin, from + 1)) {
    const auto to = pem.find("-----", from + begin.size());
    if (to == std::string::npos || pem.compare(to, end.size(), end) != 0) {
      reader.error(node, "a certificate in {} is cut short; copy the file again", name);
      return {};
    }
    certificates.append(pem, from, to - from).append(end).append("\n");
  }
  if (certificates.empty()) {
    reader.error(node,
                 "{} holds no PEM certificate; convert a binary one with `openssl x509 "
                 "-inform der`",
                 name);
  }
  auto& files = pem.contains("PRIVATE KEY-----") ? config.secret_files : config.trusted_files;
  if (!is_inline) files.emplace_back(name);
  return certificates;
}

}  // namespace postern
