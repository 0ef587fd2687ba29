#pragma once

#include "proxy/wire/http/message.hpp"

namespace postern {

struct AwsErrorBody {
  std::string_view content_type;
  std::string text;
};

// An error in the form that the SDK which signed this request shows to its user, since it would
// drop plain text. Nothing if the request is not signed for AWS.
std::optional<AwsErrorBody> aws_error_for(const RequestHead& request, std::string_view code,
                                          std::string_view message);

}  // namespace postern
