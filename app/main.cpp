#include "app/commands/command.hpp"

int main(int argc, char** argv) {
  return postern::run_command_line(argc, argv);
}
