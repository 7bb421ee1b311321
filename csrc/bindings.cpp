// romo_fast._core: with learner_bindings.h, all the C++ that knows Python. romo_fast/retrieval is
// its only caller.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <optional>

#include "common/ranking.h"
#include "common/ridge_solve.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "learner_bindings.h"

namespace py = pybind11;

namespace romo {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style>;
using Address = std::uintptr_t;  // of a contiguous tensor whose shape Python has checked, or 0

const cpu::Kernels* kernels = cpu::supported_kernels().front();

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels* build : cpu::supported_kernels()) names.push_back(build->name);
  return names;
}

void use_instruction_set(size_t position) { kernels = cpu::supported_kernels().at(position); }

// Of a contiguous 2-D array of float32 or float64.
Rows rows_of(const py::array& array) {
  return {array.data(), array.shape(0), array.shape(1), array.itemsize() == 8};
}

template <class T>
const T* data_of(const std::optional<py::array>& array) {
  return array ? static_cast<const T*>(array->data()) : nullptr;
}

std::unique_ptr<cpu::Index> build_index(const py::array& pool, int similarity) {
  const Rows rows = rows_of(pool);
  py::gil_scoped_release unlocked;
  return kernels->build_index(rows, static_cast<Similarity>(similarity));
}

// Scores and ids. `keys` may be null.
py::tuple answer(const cpu::Index& index, const cpu::Search& search, double* keys) {
  Array<float> scores({search.queries.rows, search.k});
  Array<int64_t> ids({search.queries.rows, search.k});
  const cpu::Answer answer{scores.mutable_data(), ids.mutable_data(), keys};
  if (search.queries.rows > 0) {
    py::gil_scoped_release unlocked;
    index.search(search, answer);
  }
  return py::make_tuple(scores, ids);
}

py::tuple search(const cpu::Index& index, const py::array& queries, int64_t k, double sigma) {
  return answer(index, {rows_of(queries), k, sigma}, nullptr);
}

// The same for the usual call, or None for any that needs converting or refusing. On a small pool,
// Python would take longer to tell which it is than the search takes.
py::object search_if_usual(const cpu::Index& index, const py::array& queries, py::handle count,
                           double sigma) {
  const Py_ssize_t k =
      PyLong_CheckExact(count.ptr()) ? PyNumber_AsSsize_t(count.ptr(), nullptr) : 0;
  const bool usual = Array<float>::check_(queries) && queries.ndim() == 2 &&
                     queries.shape(1) == index.width && 1 <= k && k <= index.rows &&
                     reinterpret_cast<Address>(queries.data()) % sizeof(float) == 0;
  return usual ? py::object(search(index, queries, k, sigma)) : py::none();
}

// For one part of a larger pool: scores, ids, and the keys by which the parts' answers merge.
py::tuple search_part(const cpu::Index& index, const py::array& queries, int64_t k, double sigma,
                      int64_t ranked_as, const std::optional<py::array>& allowed,
                      const std::optional<py::array>& removed_at, uint32_t removals,
                      int64_t passing) {
  const cpu::Filter filter{data_of<uint8_t>(allowed), data_of<uint32_t>(removed_at), removals,
                           passing};
  Array<double> keys({queries.shape(0), static_cast<py::ssize_t>(k)});
  const py::tuple found =
      answer(index, {rows_of(queries), k, sigma, ranked_as, filter}, keys.mutable_data());
  return py::make_tuple(found[0], found[1], keys);
}

py::array copy_rows(const cpu::Index& index) {
  py::array rows(py::dtype(index.doubles ? "float64" : "float32"), {index.rows, index.width});
  index.copy_rows(rows.mutable_data());
  return rows;
}

// (queries, pool, labels, ids, saved), (batch, pool rows, width, k), ridge, normalisation
using RidgeArguments = std::tuple<std::array<Address, 5>, std::array<int64_t, 4>, double, int>;

RidgeProblem ridge_problem(const RidgeArguments& arguments) {
  const auto& [addresses, sizes, ridge, normalization] = arguments;
  const auto [queries, pool, labels, ids, saved] = addresses;
  const auto [batch, rows, width, k] = sizes;
  return {{reinterpret_cast<const float*>(queries), batch, width},
          {reinterpret_cast<const float*>(pool), rows, width},
          reinterpret_cast<const float*>(labels),
          reinterpret_cast<const int64_t*>(ids),
          k,
          ridge,
          static_cast<Normalization>(normalization),
          reinterpret_cast<double*>(saved)};
}

template <class Three>
Three floats(const std::array<Address, 3>& at) {
  return {reinterpret_cast<float*>(at[0]), reinterpret_cast<float*>(at[1]),
          reinterpret_cast<float*>(at[2])};
}

void ridge_forward(const RidgeArguments& arguments, const std::array<Address, 3>& outputs) {
  kernels->ridge_forward(ridge_problem(arguments), floats<RidgeOutputs>(outputs));
}

void ridge_backward(const RidgeArguments& arguments, const std::array<Address, 3>& upstream,
                    const std::array<Address, 3>& gradients) {
  kernels->ridge_backward(ridge_problem(arguments), floats<RidgeOutputs>(upstream),
                          floats<RidgeGradients>(gradients));
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  module.attr("MAX_ROWS") = kMaxRows;
  module.attr("MAX_WIDTH") = kMaxWidth;
  module.attr("MAX_NEIGHBOURS") = kMaxNeighbours;
  bind_learners(module, kernels);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return kernels->name; });
  module.def("use_instruction_set", use_instruction_set);
  module.def("use_threads", [](Address parallel_for, Address count_threads) {
    cpu::use_threads(reinterpret_cast<cpu::ParallelFor>(parallel_for),
                     reinterpret_cast<cpu::CountThreads>(count_threads));
  });
  module.def("peak_operations", [](int64_t n) { return kernels->peak_operations(n); }, unlocked);
  module.def("ridge_saved_size",
             [](int64_t batch, int64_t k) { return ridge_saved_size(batch, k); });
  module.def("ridge_forward", ridge_forward, unlocked);
  module.def("ridge_backward", ridge_backward, unlocked);
  py::class_<cpu::Index>(module, "Index")
      .def(py::init(&build_index))
      .def("search", search)
      .def("search_if_usual", search_if_usual)
      .def("search_part", search_part)
      .def("tracker", &cpu::Index::tracker, py::keep_alive<0, 1>())
      .def("rows", copy_rows)
      .def_readonly("spread", &cpu::Index::spread)
      .def_property_readonly("nbytes", &cpu::Index::bytes)
      .def_property_readonly("layout", &cpu::Index::layout);
}

}  // namespace romo
