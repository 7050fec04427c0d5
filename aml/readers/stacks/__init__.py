"""Many patterns in one file: NumPy, MATLAB, HDF5 and NeXus arrays, and text matrices."""
