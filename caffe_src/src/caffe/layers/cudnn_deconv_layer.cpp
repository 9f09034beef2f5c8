// Replaces upstream's file: cudnn_conv_layer.cpp holds all of both layers.
