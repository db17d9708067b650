package catalog

// progress has the lines that show that a job is at work.
var progress = []Entry{
	{
		Code: "training-step", Role: Progress,
		Phrases: []string{
			"completed step: ",
			"global_step/sec:",
			"Outfeed finished for iteration",
			"Training Device=xla:",
			"s/step - loss:",
			"s/step - accuracy:",
			"{'loss': ",
			"steps_per_second=",
			"Progress on:train",
			"Decode batch. #running-req",
		},
		Meaning: "the job finished a step",
		Source:  "AI-Hypercomputer/maxtext benchmarks/maxtest; orbax",
	},
	{
		Code: "server-ready", Role: Progress,
		Phrases: []string{
			"Application startup complete",
			"init engine (profile, create kv cache, warmup model) took",
			"] Supported tasks: [",
			"The server is fired up and ready to roll",
		},
		Meaning: "the server or its engine has started",
		Source:  "yarongmu-google/tpu-inference logs",
	},
	{
		Code: "exit-zero", Role: Progress,
		Phrases: []string{"EXIT_CODE=0"},
		Meaning: "the job ended with exit code 0",
		Source:  "AI-Hypercomputer/maxtext benchmarks/maxtest",
	},
	{
		Code: "request-served", Role: Progress,
		Phrases: []string{`completions HTTP/1.1" 200 OK`, "Processed prompts: 100%"},
		Meaning: "the server answered requests",
		Source:  "yarongmu-google/tpu-inference logs",
	},
	{
		Code: "links-up", Role: Progress,
		Phrases: []string{
			"Successfully started ICI network session",
			"Finished initializing TPU system",
			"Sufficient slices active",
		},
		Meaning: "the TPU has started",
		Source:  "AI-Hypercomputer/maxdiffusion .tpu_logs; libtpu 0.0.55",
	},
	{
		Code: Finished, Role: Progress,
		Phrases: []string{
			"Training completed. Do not forget",
			"'train_runtime': ",
			"Completed successfully",
			"|Version|",
			"Serving Benchmark Result",
			"finished successfully",
			"raining complete",
			"raining finished",
			"raining done",
		},
		Meaning: "the job ended well",
		Source:  "aaronzhfeng/tpu-spec-decode; wandb",
	},
}
