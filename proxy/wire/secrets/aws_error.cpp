#include "proxy/wire/secrets/aws_error.hpp"

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

std::string as_xml_text(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "&", "&#38;"), "<", "&#60;"), ">", "&#62;");
}

}  // namespace

std::optional<AwsErrorBody> aws_error_for(const RequestHead& request, std::string_view code,
                                          std::string_view message) {
  const auto signed_as = sigv4::Authorization::of(request);
  if (!signed_as) return std::nullopt;
  const std::string& service = signed_as->intent.service;
  auto error = fmt::format("<Error><Code>{}</Code><Message>{}</Message></Error>", code,
                           as_xml_text(message));
  if (service == "s3") return AwsErrorBody{"application/xml", std::move(error)};
  if (service == "ec2") {
    return AwsErrorBody{"application/xml",
                        fmt::format("<Response><Errors>{}</Errors></Response>", error)};
  }
  if (request.fields.find("Content-Type")
          .value_or("")
          .starts_with("application/x-www-form-urlencoded")) {
    return AwsErrorBody{"application/xml", fmt::format("<ErrorResponse>{}</ErrorResponse>", error)};
  }
  return AwsErrorBody{"application/json",
                      write_json(json::object{{"__type", code}, {"message", message}})};
}

}  // namespace postern
