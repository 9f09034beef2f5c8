// caffe.read_list: what a data layer finds in its list.

#include <sstream>

#include "bindings.hpp"
#include "caffe/data/list_file.hpp"
#include "caffe/data/window_file.hpp"

namespace caffe::python {
namespace {

using Entries = vector<std::pair<py::str, string>>;

string Describe(const WindowedImage& image) {
  std::ostringstream text;
  text << image.channels;
  for (const auto& [label, overlap, x1, y1, x2, y2] : image.windows) {
    text << ", " << label << " " << overlap << " " << x1 << " " << y1 << " " << x2 << " " << y2;
  }
  return text.str();
}

Entries ReadList(const Path& list, const string& layer_type, const string& root) {
  const py::object decode = py::module_::import("os").attr("fsdecode");
  Entries entries;
  const auto add = [&](const string& name, const string& rest) {
    entries.emplace_back(decode(py::bytes(name)), rest);
  };
  if (layer_type == "ImageData") {
    for (const auto& image : ReadImageList(list)) add(image.path, std::to_string(image.label));
  } else if (layer_type == "HDF5Data") {
    for (const string& path : ReadPathList(list)) add(path, "");
  } else if (layer_type == "WindowData") {
    for (const auto& image : ReadWindowFile(list, root)) {
      add(image.path.substr(root.size()), Describe(image));
    }
  } else {
    LOG(FATAL) << "a layer of type '" << layer_type << "' reads no list";
  }
  return entries;
}

const Extension kListFiles([](py::module_& module) {
  module.def("read_list", &ReadList, py::arg("path"), py::arg("layer_type") = "ImageData",
             py::arg("root_folder") = "",
             "Each file that a layer's list names, with its label or its windows as text.");
});

}  // namespace
}  // namespace caffe::python
