# postern_embed(LAYER OUTPUT PATTERN NAME|NAME_WE) writes text files as the rows of an array, for a
# source of that layer to include. A row is the file's name, with or without its extension, and its
# text.
function(postern_embed layer output pattern naming)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(rows "")
  foreach(path IN LISTS files)
    get_filename_component(name ${path} ${naming})
    file(READ ${path} text)
    string(APPEND rows "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/layers/${layer}/${output})
  file(WRITE ${output}.new "${rows}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
