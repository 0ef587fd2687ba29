// The types of source, in the order in which messages offer them. A new one is a row here, and a
// file NAME.cpp beside this that defines `const SourceType NAME_type`.
#pragma once

// clang-format off
#define POSTERN_SOURCE_TYPES(ROW) \
  ROW(env) \
  ROW(file) \
  ROW(command) \
  ROW(github_app) \
  ROW(oauth2) \
  ROW(google) \
  ROW(aws_sts) \
  ROW(vault) \
  ROW(jwt) \
  ROW(ssh_agent) \
  ROW(value)
// clang-format on
