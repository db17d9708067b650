package snapshot

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// random is no one's secret. The tests put prefixes before it as they run, so that no scanner finds a token here.
const random = "q7Zr4Kp9" + "Wx2Lm5Tn" + "8Vb3Hc6J" + "d1Fg0Ys4Ae"

// In these, § stands for a secret that looks random, and ¶ for a short one.
var secretTexts = map[string]string{
	"401 for hf_§. Log in":                                   "401 for hf_***. Log in",
	`'a\nhf_§' x%3Dhf_§ [1;31mhf_§`:                          `'a\nhf_***' x%3Dhf_*** [1;31mhf_***`,
	"sk-svcacct-§, eyJ§.§.§ and ya29.a0-§_§":                 "sk-***, eyJ*** and ya29.***",
	"POST https://hooks.slack.com/services/T0/B0/§ failed":   "POST https://hooks.slack.com/services/*** failed",
	"env WANDB_API_KEY=¶ KAGGLE_KEY=§ GH_TOKEN=§ python x":   "env WANDB_API_KEY=*** KAGGLE_KEY=*** GH_TOKEN=*** python x",
	"AWS_SECRET_ACCESS_KEY=a/b+§;PGPASSWORD=¶&¶,N=1":         "AWS_SECRET_ACCESS_KEY=***;PGPASSWORD=***,N=1",
	`{"password": "¶ \" ¶", "apiKey":"¶", "user": "bob"}`:    `{"password": "***", "apiKey":"***", "user": "bob"}`,
	`"{\"client_secret\": \"¶\", \"n\": 1}"`:                 `"{\"client_secret\": \"***\", \"n\": 1}"`,
	`os.environ["HF_TOKEN"] = '¶'; wandb.login(key="§")`:     `os.environ["HF_TOKEN"] = '***'; wandb.login(key="***")`,
	"Config(hf_access_token=¶, steps=3, token=¶¶)":           "Config(hf_access_token=***, steps=3, token=***)",
	"train --api-key ¶ --token=§ --password --fast":          "train --api-key *** --token=*** --password --fast",
	"Command '['login', '--token', '¶¶', '-v']' returned 1":  "Command '['login', '--token', '***', '-v']' returned 1",
	"wandb login § failed: the API key is §":                 "wandb login *** failed: the API key is ***",
	"Incorrect API key provided: ¶.":                         "Incorrect API key provided: ***.",
	"-H 'Authorization: Basic ¶==' -H 'X-Api-Key: ¶' x":      "-H 'Authorization: Basic ***' -H 'X-Api-Key: ***' x",
	"{'authorization': b'Bearer ¶'} and Bearer ¶.¶ expired":  "{'authorization': b'Bearer ***'} and Bearer *** expired",
	"Cookie: a=¶; b=¶\nHost: x":                              "Cookie: ***\nHost: x",
	"curl -u bob:¶ x":                                        "curl -u bob:*** x",
	"https://bob:¶@host/x, redis://:¶@¶@db:6379/0":           "https://***@host/x, redis://***@db:6379/0",
	"git+https://§@github.com/a/b@main pg://u:a/¶@db/x":      "git+https://***@github.com/a/b@main pg://***@db/x",
	"url: /o?X-Goog-Expires=9&X-Goog-Signature=¶&alt=media)": "url: /o?X-Goog-Expires=9&X-Goog-Signature=***&alt=media)",
	"https://a/b?key=¶&sig=¶%3D: 403":                        "https://a/b?key=***&sig=***: 403",

	"-----BEGIN RSA PRIVATE" + " KEY-----\n§\n§\n-----END x": "-----BEGIN RSA PRIVATE" + " KEY-----***-----END x",
}

func withSecrets(text string) string {
	return strings.NewReplacer("§", random, "¶", "zq9x7").Replace(text)
}

func TestSecretsAreMasked(t *testing.T) {
	for text, want := range secretTexts {
		if got := MaskSecrets(withSecrets(text)); got != want || MaskSecrets(got) != got {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
	for _, prefix := range append(rarePrefixes[:], commonPrefixes[:]...) {
		if got := PlainText("got " + prefix + random + "\n"); got != "got "+prefix+"*** " {
			t.Errorf("got %s", got)
		}
	}
}

func TestASecretThatLostItsEndIsStillMasked(t *testing.T) {
	for _, start := range []string{"hf_", "WANDB_API_KEY=", `"password": "`, "https://bob:", "Bearer ", "?sig="} {
		for n := randomRun; n < len(random); n++ {
			if got := MaskSecrets(start + random[:n] + "..."); strings.Contains(got, random[:4]) {
				t.Errorf("got %s", got)
			}
		}
	}
}

func TestOrdinaryTextIsNotMasked(t *testing.T) {
	for _, text := range []string{
		"max_tokens=512 tokenizer: gemma tokens: 1234567890 tokenizer_path=/a/tokenizer.gemma3",
		"eos_token='<end_of_turn>' pad_token=<|endoftext|> next_token=128009 ms_per_token=0.0234567 token: 5",
		"Time to first token: 1234.56ms; Unexpected token: identifier",
		"hf_hub_download(hf_model_name_or_path) on disk-0123456789abcdef01 with sk-learn in ASIA",
		"KeyError: 'label'; key=params/decoder/layers_0/kernel; rng_key: Array((), dtype=key<fry>)",
		"hf_access_token: None, use_auth_token=True, api_key='', password: not given, HF_TOKEN= python x",
		`login(token=os.environ["HF_TOKEN"]) --token $HF_TOKEN; token: Optional[str]; if token == expected_value`,
		"accept the model's terms, and set HF_TOKEN on every host",
		"All attempts to get a Google authentication bearer token failed; Bearer authentication",
		"GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/service-0123456789abcdef01.json PWD=/home/x",
		"http://10.0.0.2:8431/a@b ssh://git@github.com/a http://[::1]:80 gs://b/o http://HOST:PORT/x dns:///w0:8471",
		"docker run -u 1000:1000 x; python -u train.py; HLO pass: algebraic-simplifier; signature: f32[8,128]",
		"-----BEGIN CERTIFICATE----- x; ---------------Inter-token Latency----------------",
	} {
		if got := MaskSecrets(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

// The recorded logs have no credentials, so each mask there hides something that a reader could have used.
func TestRecordedLogsStayReadable(t *testing.T) {
	folder := os.Getenv("RECORDED_CASES")
	if folder == "" {
		t.Skip("RECORDED_CASES is not set")
	}
	files, _ := filepath.Glob(folder + "/logs/*/*.log")
	lines, masked := 0, 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(data)) {
			if lines++; MaskSecrets(line) != line {
				masked++
				t.Logf("%s: %.300s", filepath.Base(file), MaskSecrets(line))
			}
		}
	}
	if lines == 0 || masked*1000 > lines {
		t.Errorf("%d of %d lines were masked", masked, lines)
	}
}

func FuzzMaskSecrets(f *testing.F) {
	for text := range secretTexts {
		f.Add(withSecrets(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := MaskSecrets(text + "\n ghp_" + random); strings.HasSuffix(got, random) {
			t.Errorf("got %q", got)
		}
	})
}

func BenchmarkMaskSecrets(b *testing.B) {
	const line = "I0331 03:02:11.123456 4112 train.py:66] completed step: 7, seconds: 1.204, Tokens/s/device: 6803.1, loss: 9.2"
	b.SetBytes(int64(len(line)))
	b.ReportAllocs()
	for b.Loop() {
		MaskSecrets(line)
	}
}
