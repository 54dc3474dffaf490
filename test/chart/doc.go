// Package chart tests charts/ehbilling with the real helm, kube-apiserver and
// promtool, and with the real binary.
//
// The tests run no kubelet, KEDA or Prometheus Operator. Those resources are checked against their documentation, and
// no pod is scheduled.
package chart
