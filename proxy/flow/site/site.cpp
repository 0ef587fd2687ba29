#include "proxy/flow/site/site.hpp"

#include <array>

#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/flow/site/pages.hpp"

namespace postern {
namespace {

struct InternalPage {
  std::string_view method;  // GET covers HEAD
  std::string_view pattern;
  std::string_view summary;
  Task<OwnReply> (*answer)(InternalRequest);
};

Task<OwnReply> internal_index_page(InternalRequest request);

Task<OwnReply> synthetic_range_page(InternalRequest request) {
  co_return OwnReply{request.connection.session().names().range().to_string() + "\n"};
}

constexpr std::array internal_pages{
    InternalPage{"GET", "/", "This list", internal_index_page},
    InternalPage{"GET", "/ca.pem", "The certificate to trust for HTTPS", setup_page<render_ca>},
    InternalPage{"GET", "/known_hosts", "The host key to trust for SSH",
                 setup_page<render_known_hosts>},
    InternalPage{"GET", "/env", "Credentials' placeholders, as shell exports",
                 setup_page<render_exports>},
    InternalPage{"GET", "/env.json", "The same, as a JSON object", setup_page<render_object>},
    InternalPage{"GET", "/env.list", "The same, as unquoted NAME=VALUE lines",
                 setup_page<render_list>},
    InternalPage{"GET", "/files", "The files that hold placeholders, as NAME PATH lines",
                 setup_page<render_file_list>},
    InternalPage{"GET", "/files/{name}", "One of them", file_page},
    InternalPage{"GET", "/setup.sh",
                 "For `eval`: saves the certificate and the files, and sets the variables",
                 setup_page<render_script>},
    InternalPage{"GET", "/synthetic", "The range of the addresses that stand for names",
                 synthetic_range_page},
    InternalPage{"GET", "/rules", "What this sandbox may reach", rules_page},
    InternalPage{"GET", "/denials", "What it was refused lately, and why", denials_page},
    InternalPage{"POST", "/ask", "Asks a person for a host: host=NAME&reason=TEXT", ask_page},
    InternalPage{"POST", "/sign", "Signs a commit or a tag, for git", sign_page},
};

Task<OwnReply> internal_index_page(InternalRequest /*request*/) {
  OwnReply reply{"This is Postern, this sandbox's only way to the network.\n\n"};
  for (const auto& page : internal_pages) {
    reply.body += fmt::format("{:<4} {:<13} {}\n", page.method, page.pattern, page.summary);
  }
  co_return reply;
}

}  // namespace

bool is_internal_site(const Destination& destination) {
  const auto* name = destination.host.name();
  return name != nullptr && name->to_string() == "postern.internal";
}

bool InternalRequest::has_parameter(std::string_view name) const {
  return UrlQuery(client.request().query()).has(name);
}

Task<> serve_internal_site(Connection& connection, ClientExchange& client, const Route& route) {
  const RequestHead& request = client.request();
  if (route.fronted_name) {
    Flow flow = connection.begin_request(Attempt{route.destination});
    co_return deny(flow, client, fronting_by_sni(route.destination, *route.fronted_name));
  }
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const auto match = match_route(internal_pages, method, request.path());
  OwnReply reply{.body = "There is no such page. http://postern.internal/ lists them.\n",
                 .status = 404};
  if (match.route != nullptr) {
    auto pending = match.route->answer({connection, client, match.name});
    reply = co_await pending;
  } else if (!match.methods.empty()) {
    reply.status = 405;
    reply.body = fmt::format("This page takes {}.\n", join(match.methods, " or "));
    reply.fields.add("Allow", join(match.methods, ", "));
  }
  // Only now, since any number of requests may have waited for one long page.
  if (auto room = connection.live().holdings->check_memory(); !room && method == "GET") {
    Flow flow = connection.begin_request(Attempt{route.destination});
    co_return deny(flow, client, {Reason::limit_exceeded, room.error().message});
  }
  reply.fields.add("Cache-Control", "no-store");
  send_reply(client, reply);
}

}  // namespace postern
