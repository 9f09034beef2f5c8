// HDF5Data fills its tops on the host in both modes. This file only retires upstream's.
