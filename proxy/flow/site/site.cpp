#include "proxy/flow/site/site.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/site/policy_pages.hpp"
#include "proxy/flow/site/setup_pages.hpp"

namespace postern {
namespace {

struct InternalPage {
  std::string_view method;  // GET covers HEAD
  std::string_view path;
  std::string_view summary;
  Task<InternalReply> (*answer)(InternalRequest);
};

Task<InternalReply> internal_index_page(InternalRequest request);

constexpr std::array internal_pages{
    InternalPage{"GET", "/", "This list", internal_index_page},
    InternalPage{"GET", "/ca.pem", "The certificate to trust for HTTPS", ca_certificate_page},
    InternalPage{"GET", "/env", "Credentials' placeholders, as shell exports", shell_env_page},
    InternalPage{"GET", "/env.json", "The same, as a JSON object", json_env_page},
    InternalPage{"GET", "/env.list", "The same, as unquoted NAME=VALUE lines", list_env_page},
    InternalPage{"GET", "/setup.sh", "For `eval`: saves the certificate and sets the variables",
                 setup_script_page},
    InternalPage{"GET", "/rules", "What this sandbox may reach", rules_page},
    InternalPage{"GET", "/denials", "What it was refused lately, and why", denials_page},
    InternalPage{"POST", "/ask", "Asks a person for a host: host=NAME&reason=TEXT", ask_page},
};

Task<InternalReply> internal_index_page(InternalRequest /*request*/) {
  InternalReply reply{"This is Postern, this sandbox's only way to the network.\n\n"};
  for (const auto& page : internal_pages) {
    reply.body += fmt::format("{:<4} {:<10} {}\n", page.method, page.path, page.summary);
  }
  co_return reply;
}

std::string_view internal_status_phrase(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 400:
      return "Bad Request";
    case 403:
      return "Forbidden";
    case 404:
      return "Not Found";
    case 405:
      return "Method Not Allowed";
    case 409:
      return "Conflict";
    default:
      return "";
  }
}

}  // namespace

bool is_internal_site(const Destination& destination) {
  const auto* name = destination.host.name();
  return name != nullptr && name->to_string() == internal_site_name;
}

std::optional<std::string_view> InternalRequest::parameter(std::string_view name) const {
  const std::string_view target = client.request().target;
  const auto mark = target.find('?');
  if (mark == std::string_view::npos) return std::nullopt;
  for (const auto pair : split(target.substr(mark + 1), '&')) {
    const auto key = pair.substr(0, pair.find('='));
    if (key == name) return pair.substr(std::min(key.size() + 1, pair.size()));
  }
  return std::nullopt;
}

Task<> serve_internal_site(Connection& connection, ClientExchange& client, const Route& route) {
  const RequestHead& request = client.request();
  if (route.fronted_name) {
    Flow flow = connection.begin_request(Attempt{route.destination});
    co_return deny(flow, client, fronting_by_sni(route.destination, *route.fronted_name));
  }
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const InternalPage* chosen = nullptr;
  std::vector<std::string> methods;
  for (const auto& page : internal_pages) {
    if (page.path != request.path()) continue;
    methods.emplace_back(page.method);
    if (page.method == method) chosen = &page;
  }

  ResponseHead head;
  InternalReply reply{.body = "There is no such page. http://postern.internal/ lists them.\n",
                      .status = 404};
  if (chosen != nullptr) {
    auto pending = chosen->answer({connection, client});
    reply = co_await pending;
  } else if (!methods.empty()) {
    head.fields.add("Allow", join(methods, ", "));
    reply = {.body = fmt::format("This page takes {}.\n", join(methods, " or ")), .status = 405};
  }
  head.status = reply.status;
  head.phrase = internal_status_phrase(reply.status);
  head.fields.add("Content-Type", reply.content_type);
  head.fields.add("Cache-Control", "no-store");
  send_text_reply(client, std::move(head), reply.body);
}

}  // namespace postern
