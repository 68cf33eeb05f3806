# The smallest CTest suite: it runs the program `saxpy`, which hipcc has built in the build folder.
cmake_minimum_required(VERSION 3.13)
project(examples NONE)
enable_testing()
add_test(NAME saxpy COMMAND ${CMAKE_BINARY_DIR}/saxpy)
