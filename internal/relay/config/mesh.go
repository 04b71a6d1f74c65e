package config

// Mesh is the settings of the libp2p mesh.
type Mesh struct{}
