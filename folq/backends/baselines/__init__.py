"""The models that the BiDAG and CylE papers compare with, each following its authors' released code."""
