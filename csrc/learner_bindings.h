// Binds the learners' hot loops. Every shape is checked here, so no argument can crash them.
#pragma once

#include <pybind11/numpy.h>

#include "cpu/kernels.h"

namespace romo {

template <class T>
using Dense = pybind11::array_t<T, pybind11::array::c_style>;

inline void require_shape(const pybind11::array& array, std::vector<pybind11::ssize_t> shape) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw std::invalid_argument("the arrays' shapes do not match");
  }
}

inline cpu::ProductProblem product_problem(const Dense<double>& points,
                                           const Dense<double>& anchors,
                                           const Dense<double>& scales, const Dense<double>& shares,
                                           Dense<double>& covariances) {
  const auto members = scales.shape(0), rows = points.shape(0);
  const auto width = anchors.shape(0), count = anchors.shape(1);
  require_shape(points, {rows, width}), require_shape(anchors, {width, count});
  require_shape(scales, {members, width}), require_shape(shares, {members, width});
  require_shape(covariances, {members, rows, count});
  return {points.data(), anchors.data(), scales.data(), shares.data(), covariances.mutable_data(),
          members,       rows,           width,         count};
}

// `kernels` is the build in use, which can change after this call.
inline void bind_learners(pybind11::module_& module, const cpu::Kernels*& kernels) {
  using Doubles = const Dense<double>&;
  module.def("product_forward", [&](Doubles points, Doubles anchors, Doubles scales, Doubles shares,
                                    Dense<double> covariances) {
    const auto problem = product_problem(points, anchors, scales, shares, covariances);
    pybind11::gil_scoped_release unlocked;
    kernels->product_forward(problem);
  });
  module.def("product_backward",
             [&](Doubles points, Doubles anchors, Doubles scales, Doubles shares,
                 Dense<double> covariances, Doubles upstream, Dense<double> gradients) {
               const auto p = product_problem(points, anchors, scales, shares, covariances);
               require_shape(upstream, {p.members, p.rows, p.count});
               require_shape(gradients, {p.members, p.rows, p.width, 3});
               double* out = gradients.mutable_data();
               pybind11::gil_scoped_release unlocked;
               kernels->product_backward(p, upstream.data(), out);
             });
  module.def("forest_predict", [&](const Dense<float>& rows, const Dense<int32_t>& features,
                                   const Dense<int32_t>& next, const Dense<float>& values,
                                   const Dense<int32_t>& roots) {
    const auto count = rows.shape(0), width = rows.shape(1);
    const auto nodes = features.size(), trees = roots.size();
    require_shape(rows, {count, width}), require_shape(next, {nodes});
    require_shape(values, {nodes});
    Dense<float> predictions({count, trees});
    const cpu::ForestProblem problem{rows.data(),   features.data(), next.data(),
                                     values.data(), roots.data(),    predictions.mutable_data(),
                                     count,         width,           nodes,
                                     trees};
    {
      pybind11::gil_scoped_release unlocked;
      kernels->forest_predict(problem);
    }
    return predictions;
  });
}

}  // namespace romo
