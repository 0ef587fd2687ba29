#include "proxy/wire/content/mcp.hpp"

#include <algorithm>
#include <span>

#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/judged_body.hpp"

namespace postern {
namespace {

constexpr std::string_view tool_call_method = "tools/call";
// Outside the range that JSON-RPC and MCP reserve.
constexpr int refused_call_code = -31403;
constexpr int header_mismatch_code = -32020;

std::span<const json::value> json_rpc_messages(const json::value& body) {
  if (const auto* batch = body.if_array()) return {batch->data(), batch->size()};
  return {&body, 1};
}

// ASCII alone, which no server folds or normalises into another name.
Verdict<std::string> mcp_name_in(const json::object& object, std::string_view key) {
  auto member = sole_member(object, key);
  if (!member) return pass(member);
  if (*member != nullptr && (*member)->is_string()) {
    const std::string_view name = (*member)->get_string().subview();
    if (is_action_name(name) && printable(name) == name) return std::string(name);
  }
  return refuse(Reason::bad_request, "its `{}` is not a name in ASCII without blanks", key);
}

Verdict<Action> read_mcp_message(const json::value& message) {
  const auto* object = message.if_object();
  if (object == nullptr) return refuse(Reason::bad_request, "a message is not a JSON object");
  for (const auto& member : *object) {
    const std::string_view key = member.key();
    if (key != "jsonrpc" && key != "id" && key != "method" && key != "params" && key != "result" &&
        key != "error") {
      return refuse(Reason::bad_request, "a message has a key that JSON-RPC does not define");
    }
  }
  if (object->contains("result") || object->contains("error")) {
    if (!object->contains("method") && !object->contains("params")) {
      return Action{Verb::session, "response"};
    }
    return refuse(Reason::bad_request, "a message is both a call and a response");
  }
  auto method = mcp_name_in(*object, "method");
  if (!method) return pass(method);
  if (*method != tool_call_method) {
    if (!equals_ignoring_case(*method, tool_call_method)) return Action{Verb::request, *method};
    return refuse(Reason::bad_request, "its method could be taken for tools/call");
  }
  const auto* parameters = object->if_contains("params");
  if (parameters == nullptr || !parameters->is_object()) {
    return refuse(Reason::bad_request, "a tool call's `params` is not an object");
  }
  auto tool = mcp_name_in(parameters->get_object(), "name");
  if (!tool) return pass(tool);
  return Action{Verb::tool, std::move(*tool)};
}

// `subscriptions/listen` can do the work of `resources/subscribe`.
Verdict<bool> listens_to_resources(const json::object& message) {
  const json::value* value = message.if_contains("params");
  for (const auto* key : {"notifications", "resourceSubscriptions"}) {
    if (value == nullptr || value->is_null()) return false;
    if (!value->is_object())
      return refuse(Reason::bad_request, "its `{}` is not in an object", key);
    auto member = sole_member(value->get_object(), key);
    if (!member) return pass(member);
    value = *member;
  }
  return value != nullptr && !value->is_null() &&
         !(value->is_array() && value->get_array().empty());
}

bool mcp_field_agrees(const Fields& fields, std::string_view name, std::string_view wanted) {
  const auto value = fields.find(name);
  return !value ||
         (fields.count(name) == 1 &&
          (*value == wanted || *value == fmt::format("=?base64?{}?=", to_base64(wanted))));
}

bool mcp_fields_agree(const Fields& fields, const Action& action) {
  if (action.verb == Verb::session) return !fields.find("mcp-method");
  if (action.verb == Verb::request) return mcp_field_agrees(fields, "mcp-method", action.name);
  return mcp_field_agrees(fields, "mcp-method", tool_call_method) &&
         mcp_field_agrees(fields, "mcp-name", action.name);
}

}  // namespace

Verdict<std::vector<Action>> read_mcp_request(const RequestHead& head, std::string_view body) {
  std::vector<Action> actions;
  bool subscribes = false;
  if (head.method == "POST") {
    if (auto plain = check_plain_body(head.fields, "application/json"); !plain) return pass(plain);
    auto parsed = parse_unambiguous_json(body);
    if (!parsed) return pass(parsed);
    const auto messages = json_rpc_messages(*parsed);
    if (messages.empty() || messages.size() > limits::batch_requests) {
      return refuse(Reason::bad_request, "a batch takes 1 to {} messages", limits::batch_requests);
    }
    for (const auto& message : messages) {
      auto action = read_mcp_message(message);
      if (!action) return pass(action);
      if (action->verb == Verb::request &&
          equals_ignoring_case(action->name, "subscriptions/listen")) {
        auto listens = listens_to_resources(message.get_object());
        if (!listens) return pass(listens);
        subscribes = subscribes || *listens;
      }
      actions.push_back(std::move(*action));
    }
  } else if (!body.empty()) {
    return refuse(Reason::bad_request, "it has a body, and is not a POST");
  } else if (head.method == "GET" || head.method == "DELETE") {
    actions.push_back({Verb::session, head.method == "GET" ? "stream" : "end"});
  }
  const auto agrees = [&head](const Action& one) { return mcp_fields_agree(head.fields, one); };
  if (!std::ranges::all_of(actions, agrees)) {
    return std::unexpected(Refusal{.reason = Reason::bad_request,
                                   .detail = "its Mcp-Method or Mcp-Name differs from its body",
                                   .protocol_code = header_mismatch_code});
  }
  if (subscribes) actions.push_back({Verb::request, "resources/subscribe"});
  return distinct_actions(std::move(actions));
}

JsonRpcErrors json_rpc_errors(std::string_view body, std::string_view code,
                              std::string_view message, const std::optional<Refusal>& fault) {
  const bool mismatched = fault && fault->protocol_code == header_mismatch_code;
  const auto error_for = [&](const json::value& id) {
    json::object reply;
    reply["jsonrpc"] = "2.0";
    reply["id"] = id;
    auto& error = reply["error"].emplace_object();
    error["code"] = mismatched ? header_mismatch_code : refused_call_code;
    error["message"] = message;
    error["data"].emplace_object()["reason"] = code;
    return reply;
  };
  json::array errors;
  const auto parsed = parse_unambiguous_json(body);
  if (parsed && json_rpc_messages(*parsed).size() <= limits::batch_requests) {
    for (const auto& call : json_rpc_messages(*parsed)) {
      if (!call.is_object() || !call.get_object().contains("method")) continue;
      const auto* id = call.get_object().if_contains("id");
      if (id != nullptr && (id->is_string() || id->is_number()))
        errors.emplace_back(error_for(*id));
    }
  }
  if (errors.empty()) return {write_json(error_for(json::value())), false};
  return {parsed->is_array() ? write_json(errors) : write_json(errors.front()), !mismatched};
}

}  // namespace postern
