// Command api fails if a program that follows the user docs of an old checkout could break on a new one.
// It keeps the Go names that those docs show, with the types that they take and return, unless the
// new changelog names what has changed, as `health.Config.Skip`. All else may change.
package main

import (
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: api OLD NEW")
	}
	pages, docsErr := userDocs(os.Args[1])
	module, before, oldErr := load(os.Args[1])
	_, now, newErr := load(os.Args[2])
	changelog, logErr := os.ReadFile(filepath.Join(os.Args[2], "CHANGELOG.md"))
	if err := errors.Join(docsErr, oldErr, newErr, logErr); err != nil {
		log.Fatal(err)
	}
	p := promise{module: module, docs: strings.Join(pages, "\n"), objects: map[types.Object]bool{}}
	for path, pkg := range before {
		for _, object := range shownOf(pkg, strings.TrimPrefix(path, module+"/"), pages) {
			p.add(object)
		}
	}
	promised, offered := map[string]string{}, map[string]string{}
	for object := range p.objects {
		describe(promised, object)
		if pkg := now[object.Pkg().Path()]; pkg != nil && pkg.Scope().Lookup(object.Name()) != nil {
			describe(offered, pkg.Scope().Lookup(object.Name()))
		}
	}
	var broken []string
	for _, name := range slices.Sorted(maps.Keys(promised)) {
		if offered[name] != promised[name] && !strings.Contains(string(changelog), "`"+name+"`") {
			broken = append(broken, fmt.Sprintf("%s was %q, and is %q", name, promised[name], offered[name]))
		}
	}
	if len(broken) > 0 || len(promised) == 0 {
		log.Fatalf("of %d promised names, these have changed with no step in CHANGELOG.md:\n%s", len(promised), strings.Join(broken, "\n"))
	}
	fmt.Println(len(promised), "promised Go names hold")
}

// describe adds an object's type to a table, and that of each field and method that can be selected from it.
func describe(table map[string]string, object types.Object) {
	name := object.Pkg().Name() + "." + object.Name()
	if _, isType := object.(*types.TypeName); !isType {
		table[name] = spell(object.Type())
		return
	}
	for method := range methodsOf(object).Methods() {
		if method.Obj().Exported() {
			table[name+"."+method.Obj().Name()] = spell(method.Type())
		}
	}
	table[name] = "struct"
	if !describeFields(table, name, object.Type()) {
		table[name] = spell(object.Type().Underlying())
	}
}

func describeFields(table map[string]string, name string, t types.Type) (isStruct bool) {
	s, isStruct := t.Underlying().(*types.Struct)
	if !isStruct {
		return false
	}
	for field := range s.Fields() {
		if field.Embedded() {
			describeFields(table, name, field.Type())
		}
	}
	for field := range s.Fields() { // these hide the embedded ones
		if field.Exported() && !field.Embedded() {
			table[name+"."+field.Name()] = spell(field.Type())
		}
	}
	return true
}

// spell writes a type without packages and the names of parameters, so that it may move behind an alias.
func spell(t types.Type) string {
	s, isFunction := t.(*types.Signature)
	if !isFunction {
		return types.TypeString(t, func(*types.Package) string { return "" })
	}
	list := func(tuple *types.Tuple) (all []string) {
		for v := range tuple.Variables() {
			all = append(all, spell(v.Type()))
		}
		return all
	}
	return fmt.Sprint("func", list(s.Params()), list(s.Results()), " variadic:", s.Variadic())
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// load returns the packages that another module can import.
func load(root string) (module string, packages map[string]*types.Package, err error) {
	const format = "{{.ImportPath}} {{.Export}} {{.Name}} {{.DepOnly}} {{with .Module}}{{.Path}}{{end}}"
	list := exec.Command("go", "list", "-export", "-deps", "-f", format, "./cmd/config", "./fakes", "./health/...", "./libtpu/...", "./probe/...")
	list.Dir, list.Stderr = root, os.Stderr
	out, err := list.Output()
	if err != nil {
		return "", nil, err
	}
	packages = map[string]*types.Package{}
	files := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for line := range strings.Lines(string(out)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if files[f[0]] = f[1]; f[2] == "main" || f[3] == "true" || isInternal(f[0]) {
			continue
		}
		pkg, err := compiled.Import(f[0])
		if err != nil {
			return "", nil, err
		}
		module, packages[f[0]] = f[4], pkg
	}
	return module, packages, nil
}
