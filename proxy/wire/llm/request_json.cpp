#include "proxy/wire/llm/request_json.hpp"

#include <algorithm>
#include <utility>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/llm/request_places.hpp"

namespace postern {
namespace {

namespace in = request_place;

// For a request that sets no limit.
constexpr std::uint64_t usual_output_tokens = 4096;
constexpr std::uint64_t most_output_tokens = 1U << 20U;

bool is_data_url(std::string_view text) {
  return equals_ignoring_case(text.substr(0, 5), "data:");
}

// An id, `files/abc` or base64. A provider takes none of them for a URL.
bool is_file_or_its_name(std::string_view text) {
  return is_alnum_or("+/=-_", text) && !text.starts_with("//");
}

// Such as `turn0search3`.
bool is_page_reference(std::string_view text) {
  return !text.empty() && !is_digit(text.front()) && is_alnum_or("_-", text);
}

}  // namespace

Verdict<> add_model(std::string_view name, LlmApi api, LlmFindings& findings) {
  if (name.starts_with("models/")) name.remove_prefix(name.find('/') + 1);
  if (name.empty()) name = default_model;
  if (auto added = findings.add(Action{Verb::model, std::string(name)}); !added) return added;
  // These search without being given a tool.
  if (api == LlmApi::openai && to_lower(name).contains("-search")) {
    return findings.add_unconfined("web_search");
  }
  return {};
}

Verdict<> add_url(std::string_view url, std::string_view method, LlmFindings& findings) {
  if (url.empty() || is_data_url(url)) return {};
  auto reach = Reach::of_url(url, method);
  if (!reach) return pass(reach);
  return findings.add(std::move(*reach));
}

RequestJson::RequestJson(LlmRoute route, LlmFindings& findings, FindBatchFile find_batch_file)
    : JsonStream(route.work >= LlmWork::batch ? in::batch : in::request),
      route_(std::move(route)),
      findings_(findings),
      find_batch_file_(std::move(find_batch_file)) {}

JsonStream::Place RequestJson::place_of(Place object, std::string_view key, std::uint64_t& notes) {
  fold_key(key, folded_);
  const auto meaning = in::meaning_of(static_cast<in::Place>(object), folded_);
  if (object == in::key) {
    tools_.back().has_key = true;
  } else if (object != in::variables) {
    note_key(object, key);
  }
  if (meaning.bit != 0 && (key != meaning.exact || (notes & meaning.bit) != 0)) {
    require(refuse(Reason::bad_request, "its JSON has `{}` twice, or in another spelling",
                   meaning.exact));
  }
  notes |= meaning.bit;
  return meaning.place;
}

void RequestJson::note_key(Place object, std::string_view key) {
  // Unicode folds some letters to ASCII, and C strings end at NUL.
  if (std::ranges::any_of(key, [](unsigned char c) { return c < ' ' || c > '~'; })) {
    require(refuse(Reason::bad_request, "its JSON has a key that could be taken for another"));
  } else if (depth_ == 1 && equals_ignoring_case(key, "_method")) {
    require(refuse(Reason::bad_request, "it has a method override"));
  } else if (object == in::commands) {
    requests_.back().has_commands = true;
    require(add_search_command(folded_, findings_));
  } else if (object == in::tool) {
    take_tool_fact(in::tool, {.kind = Scalar::Kind::text, .text = folded_});
  }
}

bool RequestJson::reads_text(Place place) const {
  return place >= in::type;
}

void RequestJson::enter_object(Place place) {
  ++depth_;
  if (place == in::request) requests_.emplace_back();
  if (place == in::tool) tools_.emplace_back();
  if (place == in::mcp_server) tools_.push_back({.type = "mcp"});
  if (place == in::web_search_options) require(findings_.add_unconfined("web_search"));
  if (place >= in::transport && place <= in::server_url) {
    take_tool_fact(place, {.kind = Scalar::Kind::other_number});
  }
}

void RequestJson::leave_object(Place place) {
  if (place == in::tool || place == in::mcp_server) {
    require(add_tool(tools_.back(), route_.api, findings_));
    tools_.pop_back();
    if (tools_.empty()) tool_bytes_ = 0;
  }
  if (place == in::request) require(end_request());
  if (--depth_ == 0) has_ended_ = true;
}

Verdict<> RequestJson::end_request() {
  const Request request = requests_.back();
  requests_.pop_back();
  if (!begins_reply_) return {};
  if (!request.limits_output) findings_.size.most_output_tokens += usual_output_tokens;
  // With no commands, the search would choose its own.
  if (route_.work == LlmWork::search && !request.has_commands) {
    if (auto added = findings_.add_unconfined("web_search"); !added) return added;
  }
  if (request.names_model || !route_.model.empty()) return {};
  return add_model(default_model, route_.api, findings_);
}

void RequestJson::take(Place place, const Scalar& scalar) {
  using enum Scalar::Kind;
  RequestSize& size = findings_.size;
  if (scalar.kind == null) return;
  if (place == in::output_limit && scalar.kind == count) {
    size.most_output_tokens += std::min(scalar.value, most_output_tokens);
    if (!requests_.empty()) requests_.back().limits_output = true;
  }
  if (place == in::stream) size.is_streamed = scalar.kind == yes;
  if (place == in::background && scalar.kind != no) size.is_deferred = true;
  if (place == in::web_search_options && scalar.kind != no)
    require(findings_.add_unconfined("web_search"));
  // What is stored with the provider can have tools of its own.
  if (place == in::stored_prompt) require(findings_.add_unconfined("stored_prompt"));
  if (place == in::cached_content) require(findings_.add_unconfined("cached_content"));
  if (place == in::unread_batch_file) require(findings_.add_unconfined(batch_file_tool));

  const bool is_text = scalar.kind == text;
  const bool is_url_place = place >= in::url && place <= in::file;
  if (is_text && (place == in::media || (is_url_place && is_data_url(scalar.text)) ||
                  (place == in::file && is_file_or_its_name(scalar.text)))) {
    size.media_bytes += scalar.value;
  } else if (reads_text(place) && !scalar.is_whole) {
    require(refuse(Reason::limit_exceeded, "it has a URL or a name of more than {} KiB",
                   limits::llm_url_bytes / limits::kib));
  } else if (place >= in::transport && place <= in::server_url) {
    take_tool_fact(place, scalar);
  } else if (reads_text(place)) {
    require(is_text ? take_text(place, scalar.text)
                    : refuse(Reason::bad_request, "it has a model, tool or URL that is no text"));
  }
}

Verdict<> RequestJson::take_text(Place place, std::string_view text) {
  switch (place) {
    case in::message_type:
      begins_reply_ = !is_message_ || text == "response.create";
      return {};
    case in::own_model:
      requests_.back().names_model = true;
      if (auto added = add_model(text, route_.api, findings_); !added) return added;
      if (findings_.model.empty()) findings_.model = text;
      return {};
    case in::model:
      return add_model(text, route_.api, findings_);
    case in::tool:
      return add_tool({.type = std::string(text)}, route_.api, findings_);
    case in::page:
      if (is_page_reference(text)) return {};
      return add_url(text.contains("://") ? std::string(text) : fmt::format("https://{}", text),
                     "GET", findings_);
    case in::batch_file:
      return take_batch_file(text);
    case in::mcp_server:
    case in::posted_url:
      return add_url(text, "POST", findings_);
    default:
      return add_url(text, "GET", findings_);
  }
}

// An object comes as a scalar that is neither text nor false.
void RequestJson::take_tool_fact(Place place, const Scalar& scalar) {
  ToolFacts& tool = tools_.back();
  const std::string text(scalar.text);
  tool_bytes_ += sizeof(std::string) + text.size();
  if (tool_bytes_ > limits::llm_all_url_bytes) {
    return require(refuse(Reason::limit_exceeded, "one of its tools has more than {} KiB of keys",
                          limits::llm_all_url_bytes / limits::kib));
  }
  // An array would say a thing twice.
  const auto set_once = [&text](std::string& fact) {
    fact = fact.empty() && !text.empty() ? text : "unknown";
  };
  if (place == in::tool) tool.keys.push_back(text);
  if (place == in::type) set_once(tool.type);
  if (place == in::name) tool.has_name = true;
  if (place == in::web_access) tool.is_offline = scalar.kind == Scalar::Kind::no;
  if (place == in::own_domain) tool.own_domains.push_back(text);
  if (place == in::filter_domain) tool.filter_domains.push_back(text);
  if (place == in::container && std::exchange(tool.has_container, true)) {
    tool.container_type = "unknown";
  }
  if (place == in::container_type) set_once(tool.container_type);
  if (place == in::network_policy) tool.has_network_policy = true;
  if (place == in::network_type) set_once(tool.network_type);
  if (place == in::network_domain) tool.network_domains.push_back(text);
  if (place == in::server_url) tool.server_urls.push_back(text);
  if (place == in::connector) tool.has_connector = true;
  if (place == in::key && scalar.kind == Scalar::Kind::text) tool.has_key = true;
}

Verdict<> RequestJson::take_batch_file(std::string_view id) {
  const LlmFindings* file = find_batch_file_ ? find_batch_file_(id) : nullptr;
  if (file == nullptr) return findings_.add_unconfined(batch_file_tool);
  findings_.size.bytes += file->size.bytes;
  findings_.size.media_bytes += file->size.media_bytes;
  findings_.size.most_output_tokens += file->size.most_output_tokens;
  return findings_.add_all(*file);
}

}  // namespace postern
