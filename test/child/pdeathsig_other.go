//go:build !linux

package child

import "syscall"

// Only Linux can signal a process when its parent dies.
func signalOnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}
