// The plain data of the learners' two hot loops. All arrays are contiguous, and none is owned.
#pragma once

#include <cstdint>

namespace romo::cpu {

// For each member, the covariances of some points with some anchors.
struct ProductProblem {
  const double* points;   // rows x width
  const double* anchors;  // width x count: a column's values lie side by side
  const double* scales;   // members x width: the inverse of the distance at which k reaches 0
  const double* shares;   // members x width, each below 1
  double* covariances;    // members x rows x count
  int64_t members, rows, width, count;
};

// A node sends a row to node `next` if its feature is at most `value`, and else to `next + 1`.
// A leaf has a negative feature, and predicts its value.
struct ForestProblem {
  const float* rows;  // count x width
  const int32_t* features;
  const int32_t* next;
  const float* values;
  const int32_t* roots;
  float* predictions;  // count x trees
  int64_t count, width, nodes, trees;
};

}  // namespace romo::cpu
