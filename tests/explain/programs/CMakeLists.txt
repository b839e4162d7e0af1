cmake_minimum_required(VERSION 3.13)
project(freed CXX)
add_executable(freed freed.cpp)
