# postern_layer(NAME DIRECTORY USES library...) builds the sources under DIRECTORY as postern_NAME.
#
# The source root is on nobody's include path. Each layer exports a root that holds a link to its
# own directory alone, so an include that points the wrong way fails to compile.
function(postern_layer name directory)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" USES)
  set(include_root ${PROJECT_BINARY_DIR}/layers/${name})
  get_filename_component(link_parent ${include_root}/${directory} DIRECTORY)
  file(MAKE_DIRECTORY ${link_parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${directory} ${include_root}/${directory} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${directory}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/sandbox-glue/guest/")
  if(sources)
    add_library(postern_${name} STATIC ${sources})
    set(visibility PUBLIC)
    # The sources are sorted, so a directory's files mostly share a batch and its heavy headers.
    set_target_properties(postern_${name} PROPERTIES UNITY_BUILD ${POSTERN_UNITY}
                                                     UNITY_BUILD_BATCH_SIZE 20)
  else()
    add_library(postern_${name} INTERFACE)
    set(visibility INTERFACE)
  endif()
  target_include_directories(postern_${name} ${visibility} ${include_root})
  target_link_libraries(postern_${name} ${visibility} ${layer_USES})
endfunction()
