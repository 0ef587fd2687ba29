#pragma once

namespace postern {

// Kills every descendant of this process, which must be their subreaper, and waits for them.
void end_offspring();

}  // namespace postern
