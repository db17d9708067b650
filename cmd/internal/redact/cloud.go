package redact

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// cloudNames are the names of buckets, and the ids and numbers of projects.
type cloudNames struct {
	bucketShapes, projectShapes *regexp.Regexp // their groups match a name
	buckets, projects           []string
}

func newCloudNames() cloudNames {
	const (
		bucket  = `([a-z0-9][a-z0-9._-]+[a-z0-9])`
		project = `([a-z][a-z0-9-]{4,28}[a-z0-9]|\d{6,})\b`
		// Where a folder or a plain word could stand as well, an id must have a hyphen.
		clearProject = `([a-z][a-z0-9]*-[a-z0-9-]*[a-z0-9]|\d{6,})\b`
		assigned     = `\\?["']?\s*[=:]\s*\\?["']?`
	)
	return cloudNames{
		bucketShapes: regexp.MustCompile(strings.Join([]string{
			`\b(?:gs|gcs|s3a?)://` + bucket,
			`(?:/gcs|\bbuckets|/v1/b|(?:^|[\s'"])b)/` + bucket,
			`//storage\.(?:googleapis|cloud\.google)\.com/(?:(?:download/|upload/)?storage/v1/b/)?` + bucket,
			bucket + `\.(?:storage\.googleapis|s3[\w.-]*\.amazonaws)\.com`,
			`(?i:bucket(?:[_-]?name)?)(?:` + assigned + `| \\?["'])` + bucket,
			`[Bb]ucket ([a-z0-9]+[_-][a-z0-9._-]*[a-z0-9])`,
		}, "|")),
		projectShapes: regexp.MustCompile(strings.Join([]string{
			`\bprojects/` + project + `/(?:locations|zones|regions|global|secrets|serviceAccounts|logs|topics|datasets)\b`,
			`(?:\bprojects/|[Pp]roject )` + clearProject,
			`(?i:project(?:[_ -]?(?:id|number|name))?)(?:` + assigned + `| \\?["'\[])` + project,
			`--project ` + project,
			`(?:\bgcr\.io|\.pkg\.dev)/` + project,
			`@` + project + `\.iam\.gserviceaccount\.com`,
			`\b(\d{6,})(?:-compute)?@[\w.-]*gserviceaccount\.com`,
			`\.c\.` + project + `\.internal`,
		}, "|")),
	}
}

func (c *cloudNames) learn(text string) {
	for _, groups := range c.bucketShapes.FindAllStringSubmatch(text, -1) {
		name := strings.Join(groups[1:], "")
		if isSize := strings.Trim(name, "0123456789.") == ""; !isSize && !slices.Contains(c.buckets, name) {
			c.buckets = append(c.buckets, name)
		}
	}
	for _, groups := range c.projectShapes.FindAllStringSubmatch(text, -1) {
		if name := strings.Join(groups[1:], ""); !slices.Contains(c.projects, name) {
			c.projects = append(c.projects, name)
		}
	}
}

// replace takes buckets first, as their names often hold the project's.
func (c *cloudNames) replace(text string) string {
	return replaceAll(replaceAll(text, c.buckets, "bucket"), c.projects, "project")
}

// replaceAll gives each name its numbered stand-in, the longest first. A name of letters alone may be
// an ordinary word, and is replaced only where it is not a part of a longer name.
func replaceAll(text string, names []string, standIn string) string {
	found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(text, name) })
	slices.SortStableFunc(found, func(a, b string) int { return len(b) - len(a) })
	for _, name := range found {
		pattern := regexp.QuoteMeta(name)
		if !strings.ContainsAny(name, "0123456789-_.") {
			pattern = `\b` + pattern + `\b`
		}
		text = regexp.MustCompile(pattern).ReplaceAllLiteralString(text, fmt.Sprint(standIn, slices.Index(names, name)+1))
	}
	return text
}
