// Command jobset runs JobSet's own controller and webhooks, without the leader election, metrics and
// certificate rotation of its usual program. Its argument is the folder with tls.crt and tls.key.
package main

import (
	"errors"
	"log"
	"os"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

func main() {
	ctrl.SetLogger(klog.NewKlogr())
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(certificates string) error {
	if err := jobset.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics:       server.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", CertDir: certificates}),
	})
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	reconciler := controllers.NewJobSetReconciler(manager.GetClient(), manager.GetScheme(), manager.GetEventRecorder("jobset"))
	err = errors.Join(
		controllers.SetupJobSetIndexes(ctx, manager.GetFieldIndexer()), reconciler.SetupWithManager(manager), webhooks.Setup(manager),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}
