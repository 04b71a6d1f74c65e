package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// checkingArguments comes before the SDK's own check of a tool's arguments, which
// refuses the null that models give for an argument they have no use for, and
// whose messages do not say what to do.
func checkingArguments(tool string, schema *jsonschema.Schema) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			call, ok := req.(*mcp.CallToolRequest)
			if !ok || call.Params == nil || call.Params.Name != tool {
				return next(ctx, method, req)
			}
			var err error
			if call.Params.Arguments, err = checkArguments(call.Params.Arguments, schema); err != nil {
				var refusal mcp.CallToolResult
				refusal.SetError(fmt.Errorf("%w; %s takes %s", err, tool, usage(schema)))
				return &refusal, nil
			}
			return next(ctx, method, req)
		}
	}
}

// checkArguments returns the arguments without those that are null.
func checkArguments(raw []byte, schema *jsonschema.Schema) ([]byte, error) {
	lenient := json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var given map[string]jsontext.Value
	if len(raw) > 0 && json.Unmarshal(raw, &given, lenient) != nil {
		return nil, errors.New("the arguments are not a JSON object")
	}
	maps.DeleteFunc(given, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	for _, name := range slices.Sorted(maps.Keys(given)) {
		property := schema.Properties[name]
		if property == nil {
			return nil, fmt.Errorf("there is no argument %.50q", name)
		}
		if !slices.ContainsFunc(typesOf(property), func(t string) bool { return kinds[t] == given[name].Kind() }) {
			return nil, fmt.Errorf("%q has the wrong type", name)
		}
	}
	for _, name := range schema.Required {
		if given[name] == nil {
			return nil, fmt.Errorf("%q is missing", name)
		}
	}
	return json.Marshal(given, lenient)
}

// kinds are those of the types that arguments have.
var kinds = map[string]jsontext.Kind{"string": '"', "integer": '0', "object": '{'}

func typesOf(property *jsonschema.Schema) (types []string) {
	for _, choice := range property.AnyOf {
		types = append(types, choice.Type)
	}
	if property.Type != "" {
		types = append(types, property.Type)
	}
	return types
}

// usage spells a tool's arguments, as in {site: string, page?: integer}.
func usage(schema *jsonschema.Schema) string {
	var parts []string
	for _, name := range schema.PropertyOrder {
		types := strings.Join(typesOf(schema.Properties[name]), " or ")
		if !slices.Contains(schema.Required, name) {
			name += "?"
		}
		parts = append(parts, name+": "+types)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
