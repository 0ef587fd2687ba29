// Files of any size, links and whole directories, where a hostile process may be at work. Nothing
// here follows a link, and other kinds of file count as missing.
#pragma once

#include <set>

#include "proxy/core/result.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

// Sorted. A directory that is not there has none.
std::set<std::string> names_in(std::initializer_list<const std::optional<Directory>*> directories);

// In kind, content and whether it is executable. Two directories are the same if all in them is.
bool same_tree(const Directory& left, const Directory& right, const std::string& name);

// Makes `to` have what `from` has under that name, or nothing. A file appears whole, with its mode
// and time, and a directory that is there already keeps what it holds besides.
Result<> copy_tree(const Directory& from, const Directory& to, const std::string& name);

// Gives whether it is gone.
bool remove_tree(const Directory& directory, const std::string& name);

}  // namespace postern::view
