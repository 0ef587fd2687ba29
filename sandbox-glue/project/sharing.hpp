// What a working directory shares with the rest of its project, in the state directory.
#pragma once

#include "proxy/core/result.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Each is the directory after which that part of the state is named.
struct Sharing {
  Path checkout;  // is shown to the sandbox
  Path project;   // has the home and the saved answers
  Path changes;   // has the held changes: the checkout, whose runs see the same files
  Path key;       // has the key of the placeholders: the project, whose runs share a home
};

// A directory that was a project of its own keeps its changes and its key while changes are held
// there, since they have that key's placeholders. Nothing is made.
Sharing find_sharing(const Path& state_directory, const Path& working_directory);

// Before a run: gives those up if nothing is held any more, and takes over the list of the files
// that have been covered at or above the working directory.
Result<> settle_sharing(const Path& state_directory, const Path& working_directory);

// The name of a directory's part of the state.
std::string state_name_of(const Path& directory);
// Its start, which needs no hash.
std::string state_stem_of(const Path& directory);

Path secrets_directory_of(const Path& state_directory, const Path& directory);
inline constexpr const char* key_file_name = "key";
inline constexpr const char* former_key_file_name = "former-key";

// `directory` and those above it, nearest first, up to `top`.
std::vector<Path> up_to(const Path& top, const Path& directory);

}  // namespace postern::view
